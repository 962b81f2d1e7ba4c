/* Turns the entries of grid_entries.h, whose levels are in order, into the tables that grids.h
 * draws. The compiler does all of it. */
#include "format/grids.h"

#include "format/grid_entries.h"

/* A byte of four 2-bit levels: 33221100 becomes 11330022. */
#define FOUR_LEVELS(b) (((b)&0x03) << 2 | ((b)&0x0c) << 4 | ((b)&0x30) >> 4 | ((b)&0xc0) >> 2)
#define LOW_OF_8(e) FOUR_LEVELS(e)
#define HIGH_OF_8(e) FOUR_LEVELS((e) >> 8)

/* The 3-bit level of weight j, with a zero let in at bit j. */
#define SPACED(e, j) (((e) >> 4 * (j)&7) + ((e) >> 4 * (j)&7 & -(1 << (j))))
#define LOW_OF_4(e) (SPACED(e, 0) | SPACED(e, 1) << 4)
#define HIGH_OF_4(e) (SPACED(e, 2) | SPACED(e, 3) << 4)

#define WHOLE_8(e) LOW_OF_8(e) | HIGH_OF_8(e) << 8,
#define LOW_8(e) LOW_OF_8(e),
#define HIGH_8(e) HIGH_OF_8(e),
#define WHOLE_4(e) LOW_OF_4(e) | HIGH_OF_4(e) << 8,
#define LOW_4(e) LOW_OF_4(e),
#define HIGH_4(e) HIGH_OF_4(e),

#define DEFINE_GRID(name, ENTRIES, count, width)                                       \
    _Alignas(64) const uint16_t cm_##name##_packed[] = {ENTRIES(WHOLE_##width)};       \
    _Alignas(64) const uint8_t cm_##name##_planes[2][count] = {{ENTRIES(LOW_##width)}, \
                                                               {ENTRIES(HIGH_##width)}};

DEFINE_GRID(iq1_s, IQ1_S_ENTRIES, 2048, 8)
DEFINE_GRID(iq2_xxs, IQ2_XXS_ENTRIES, 256, 8)
DEFINE_GRID(iq2_xs, IQ2_XS_ENTRIES, 512, 8)
DEFINE_GRID(iq2_s, IQ2_S_ENTRIES, 1024, 8)
DEFINE_GRID(iq3_xxs, IQ3_XXS_ENTRIES, 256, 4)
DEFINE_GRID(iq3_s, IQ3_S_ENTRIES, 512, 4)

#define DOUBLED_LEVELS(e) 2 * (((e)&7) | ((e)&0x70) << 4 | ((e)&0x700) << 8 | ((e)&0x7000) << 12),

_Alignas(64) const uint32_t cm_iq3_xxs_levels[] = {IQ3_XXS_ENTRIES(DOUBLED_LEVELS)};
_Alignas(64) const uint32_t cm_iq3_s_levels[] = {IQ3_S_ENTRIES(DOUBLED_LEVELS)};
