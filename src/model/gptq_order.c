/* Sorts a GPTQ matrix's columns by scale group. With desc_act, the columns of a scale group are
 * scattered, and g_idx says which each belongs to. The kernels need them side by side. */
#include "model/module.h"

#include <string.h>

/* A counting sort: order[k] becomes the stored column that goes to place k. `filled` counts the
 * columns of each scale group so far, and must begin as zeros. */
static bool find_order(const cpumoe_matrix *given, const uint8_t *g_idx, uint32_t *filled,
                       uint32_t *order)
{
    for (size_t k = 0; k < given->columns; k++) {
        uint32_t scale_group;

        memcpy(&scale_group, g_idx + 4 * k, sizeof scale_group);
        const size_t first = scale_group * given->group_columns;
        if (first >= given->columns ||
            filled[scale_group] == size_min(given->group_columns, given->columns - first))
            return false;
        order[first + filled[scale_group]++] = (uint32_t)k;
    }
    return true;
}

bool cm_sort_gptq_columns(const cpumoe_matrix *given, const uint8_t *g_idx, uint32_t *order,
                          uint32_t *codes)
{
    const uint32_t bits = (uint32_t)zero_bits(given->format), per_word = 32 / bits;

    /* Until the codes are written, their memory holds the counts. */
    memset(codes, 0, given->columns / per_word * sizeof *codes);
    if (!find_order(given, g_idx, codes, order))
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
