/* Loops that find AMX's peak speeds. */
#include "kernel/rungs.h"
#include "simd/amx.h"

#define FOUR_DOTS(instruction)     \
    TMM_DOT(instruction, 0, 4, 6); \
    TMM_DOT(instruction, 1, 4, 7); \
    TMM_DOT(instruction, 2, 5, 6); \
    TMM_DOT(instruction, 3, 5, 7)

INLINE double amx_peak(size_t rounds, size_t element_bytes)
{
    const size_t turns = rounds / 8, depth = TMM_BYTES / element_bytes;
    const tmm_config config = tmms_of_shape(TMM_BYTES, TMM_BYTES / 4);
    tmm_config hosts;

    borrow_tmms(&config, &hosts);
    for (size_t turn = 0; turn < turns; turn++) {
        if (element_bytes == 1) {
            FOUR_DOTS(tdpbuud);
        } else {
            FOUR_DOTS(tdpbf16ps);
        }
    }
    return_tmms(&hosts);
    return 2.0 * 4 * (double)(turns * TMM_ROWS * TMM_ROWS * depth);
}

static double int8_peak(size_t rounds)
{
    return amx_peak(rounds, 1);
}

static double bf16_peak(size_t rounds)
{
    return amx_peak(rounds, 2);
}

INSTALLER(amx_probes)
{
    table->probe.int8_peak = int8_peak;
    table->probe.bf16_peak = bf16_peak;
}
