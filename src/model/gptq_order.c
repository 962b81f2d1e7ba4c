/* With desc_act, a GPTQ group's columns are scattered. Kernels need them side by side. */
#include "model/checkpoint.h"

#include "format/planes.h"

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
    /* The codes' memory is free to count in until they are written. */
    memset(codes, 0, given->columns / 8 * sizeof *codes);
    if (!find_order(given, groups, codes, order))
        return false;

    for (size_t k = 0; k < given->columns; k++) {
        const uint8_t *from = row_address(plane_of(given, CODES), 0, order[k] / 8);
        const uint32_t source = order[k] % 8 * 4, target = k % 8 * 4;
        uint32_t *to = codes + k / 8 * given->rows;

        for (size_t row = 0, rows = given->rows; row < rows; row++) {
            uint32_t word;

            memcpy(&word, from + 4 * row, sizeof word);
            to[row] = (target ? to[row] : 0) | (word >> source & 15) << target;
        }
    }
    return true;
}
