/* Expands the packed entries of grid_entries.h into the tables of grids.h, at compile time. */
#include "format/grids.h"

#include "format/grid_entries.h"

#define LEVEL(e, first, bits) 2 * ((e) >> (first) & ((1 << (bits)) - 1)) + 1,
#define FOUR_OF(e, bits) \
    LEVEL(e, 0, bits) LEVEL(e, bits, bits) LEVEL(e, 2 * (bits), bits) LEVEL(e, 3 * (bits), bits)
#define EIGHT_LEVELS(e) FOUR_OF(e, 2) FOUR_OF((e) >> 8, 2)
#define FOUR_LEVELS(e) FOUR_OF(e, 4)
#define WHOLE(e) e,
#define LOW_BYTE(e) (e) % 256,
#define HIGH_BYTE(e) (e) / 256,

#define DEFINE_GRID(name, ENTRIES, LEVELS, count)                        \
    _Alignas(64) const uint8_t cm_##name##_levels[] = {ENTRIES(LEVELS)}; \
    _Alignas(64) const uint16_t cm_##name##_packed[] = {ENTRIES(WHOLE)}; \
    _Alignas(64)                                                         \
        const uint8_t cm_##name##_planes[2][count] = {{ENTRIES(LOW_BYTE)}, {ENTRIES(HIGH_BYTE)}};

DEFINE_GRID(iq1_s, IQ1_S_ENTRIES, EIGHT_LEVELS, 2048)
DEFINE_GRID(iq2_xxs, IQ2_XXS_ENTRIES, EIGHT_LEVELS, 256)
DEFINE_GRID(iq2_xs, IQ2_XS_ENTRIES, EIGHT_LEVELS, 512)
DEFINE_GRID(iq2_s, IQ2_S_ENTRIES, EIGHT_LEVELS, 1024)
DEFINE_GRID(iq3_xxs, IQ3_XXS_ENTRIES, FOUR_LEVELS, 256)
DEFINE_GRID(iq3_s, IQ3_S_ENTRIES, FOUR_LEVELS, 512)
