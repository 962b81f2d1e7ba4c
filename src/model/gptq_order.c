/* With desc_act, a GPTQ group's columns are scattered. Kernels need them side by side. */
#include "model/module.h"

#include <string.h>

/* `filled` has a zero for each group. */
static bool find_order(const cpumoe_matrix *given, const uint8_t *groups, uint32_t *filled,
                       uint32_t *order)
{
    for (size_t k = 0; k < given->columns; k++) {
        uint32_t group;

        memcpy(&group, groups + 4 * k, sizeof group);
        const size_t first = group * given->group_columns;
        if (first >= given->columns ||
            filled[group] == size_min(given->group_columns, given->columns - first))
            return false;
        order[first + filled[group]++] = (uint32_t)k;
    }
    return true;
}

bool cm_sort_gptq_columns(const cpumoe_matrix *given, const uint8_t *groups, uint32_t *order,
                          uint32_t *codes)
{
    const uint32_t bits = (uint32_t)zero_bits(given->format), per_word = 32 / bits;

    /* The codes' memory is free to count in until they are written. */
    memset(codes, 0, given->columns / per_word * sizeof *codes);
    if (!find_order(given, groups, codes, order))
        return false;

    for (size_t k = 0; k < given->columns; k++) {
        const uint8_t *from = row_address(plane_of(given, CODES), 0, order[k] / per_word);
        const uint32_t source = order[k] % per_word * bits, target = k % per_word * bits;
        uint32_t *to = codes + k / per_word * given->rows;

        for (size_t row = 0, rows = given->rows; row < rows; row++) {
            uint32_t word;

            memcpy(&word, from + 4 * row, sizeof word);
            to[row] = (target ? to[row] : 0) | (word >> source & ((1U << bits) - 1)) << target;
        }
    }
    return true;
}
