#include "dispatch/ladder.h"

#include "base/compiler.h"

#include <strings.h>

/* The units that cmake/rungs.cmake compiles for a rung, by what the rung improves. */
#define BETTER_DOT(X, name) \
    X(small, name) X(large, name) X(grid, name) X(planar, name) X(probes, name)
#define EVERYTHING(X, name) BETTER_DOT(X, name) X(floats, name) X(rows, name) X(quantize, name)
#define BETTER_GRID(X, name) X(grid, name)
#define BFLOAT_DOT(X, name) X(bfloats, name) X(probes, name)
#define TILES(X, name) X(amx_quantized, name) X(amx_bfloats, name) X(amx_probes, name)

/* R(rung, the rung that it builds on, the features that it adds, its units). The features must
 * cover all that its compiler flags allow, and -mavx allows SSE4 and POPCNT. */
/* clang-format off */
#if defined(__x86_64__)
#define LADDER(R)                                                                                  \
    R(scalar,     scalar,     0,                                                      EVERYTHING)  \
    R(ssse3,      scalar,     HAS(SSE3) | HAS(SSSE3),                                 EVERYTHING)  \
    R(avx,        ssse3,      HAS(SSE41) | HAS(SSE42) | HAS(POPCNT) | HAS(AVX),       EVERYTHING)  \
    R(avx2,       avx,        HAS(AVX2) | HAS(FMA) | HAS(F16C),                       EVERYTHING)  \
    R(avxvnni,    avx2,       HAS(AVX_VNNI),                                          BETTER_DOT)  \
    R(avx512,     avx2,       HAS(AVX512F) | HAS(AVX512BW) | HAS(AVX512DQ) |                       \
                              HAS(AVX512VL),                                          EVERYTHING)  \
    R(avx512vnni, avx512,     HAS(AVX512VNNI),                                        BETTER_DOT)  \
    R(avx512vbmi, avx512vnni, HAS(AVX512VBMI),                                        BETTER_GRID) \
    R(avx512bf16, avx512vbmi, HAS(AVX512BF16),                                        BFLOAT_DOT)  \
    R(amx,        avx512bf16, HAS(AMX_TILE) | HAS(AMX_INT8) | HAS(AMX_BF16),          TILES)
void cm_install_amx_halves_amx(kernel_table *table);
#else
#define LADDER(R)                                    \
    R(scalar,  scalar, 0,            EVERYTHING)     \
    R(neon,    scalar, HAS(NEON),    EVERYTHING)     \
    R(dotprod, neon,   HAS(DOTPROD), BETTER_DOT)
#endif
/* clang-format on */

#define DECLARE_UNIT(unit, name) void cm_install_##unit##_##name(kernel_table *table);
#define DECLARE_RUNG(name, base, adds, UNITS) UNITS(DECLARE_UNIT, name)
LADDER(DECLARE_RUNG)

#define LIST_UNIT(unit, name) cm_install_##unit##_##name,
#define LIST_RUNG(name, base, adds, UNITS) \
    [RUNG_##name] = {#name, RUNG_##base, adds, {UNITS(LIST_UNIT, name)}},

static const struct {
    const char *name;
    rung base;
    uint32_t adds;
    void (*install[9])(kernel_table *table);
} ladder[RUNG_COUNT] = {LADDER(LIST_RUNG)};

const char *cm_rung_name(rung which)
{
    return ladder[which].name;
}

rung cm_find_rung(const char *name)
{
    rung which = RUNG_scalar;
    while (which < RUNG_COUNT && strcasecmp(ladder[which].name, name) != 0)
        which++;
    return which;
}

static uint32_t needs(rung which)
{
    uint32_t features = 0;
    for (; which != RUNG_scalar; which = ladder[which].base)
        features |= ladder[which].adds;
    return features;
}

int cm_missing_feature(rung which, uint32_t usable)
{
    uint32_t missing = needs(which) & ~usable;
    return missing ? __builtin_ctz(missing) : FEATURE_COUNT;
}

rung cm_best_rung(uint32_t usable)
{
    rung which = RUNG_COUNT - 1;
    while (needs(which) & ~(usable & ~HAS(AMX_TILE)))
        which--;
    return which;
}

void cm_fill_table(kernel_table *table, rung which, uint32_t usable)
{
    if (which != RUNG_scalar)
        cm_fill_table(table, ladder[which].base, usable);
    for (size_t i = 0; ladder[which].install[i]; i++)
        ladder[which].install[i](table);
#if defined(__x86_64__)
    if (which == RUNG_amx && usable & HAS(AMX_FP16))
        cm_install_amx_halves_amx(table);
#endif
}

const char *cpumoe_isa_at(size_t index, const char **missing)
{
    if (index >= RUNG_COUNT)
        return NULL;
    if (missing) {
        int feature = cm_missing_feature((rung)index, cm_detect_features().usable);
        *missing = feature == FEATURE_COUNT ? NULL : cm_feature_name(feature);
    }
    return ladder[index].name;
}
