#include "dispatch/ladder.h"

#include "base/compiler.h"

#include <strings.h>

/* A rung builds on its `base`, and needs the features that it `adds` to it. They must cover all
 * that its compiler flags allow, and -mavx allows SSE4 and POPCNT. */
#define RUNG(name, base, adds) [RUNG_##name] = {#name, RUNG_##base, adds}

static const struct {
    const char *name;
    rung base;
    uint32_t adds;
} ladder[RUNG_COUNT] = {
    RUNG(scalar, scalar, 0),
#if defined(__x86_64__)
    RUNG(ssse3, scalar, HAS(SSE3) | HAS(SSSE3)),
    RUNG(avx, ssse3, HAS(SSE41) | HAS(SSE42) | HAS(POPCNT) | HAS(AVX)),
    RUNG(avx2, avx, HAS(AVX2) | HAS(FMA) | HAS(F16C)),
    RUNG(avxvnni, avx2, HAS(AVX_VNNI)),
    RUNG(avx512, avx2, HAS(AVX512F) | HAS(AVX512BW) | HAS(AVX512DQ) | HAS(AVX512VL)),
    RUNG(avx512vnni, avx512, HAS(AVX512VNNI)),
    RUNG(avx512vbmi, avx512vnni, HAS(AVX512VBMI) | HAS(AVX512VBMI2)),
    RUNG(avx512bf16, avx512vbmi, HAS(AVX512BF16)),
    RUNG(amx, avx512bf16, HAS(AMX_TILE) | HAS(AMX_INT8) | HAS(AMX_BF16)),
#else
    RUNG(neon, scalar, HAS(NEON)),
    RUNG(dotprod, neon, HAS(DOTPROD)),
    RUNG(i8mm, dotprod, HAS(I8MM)),
#endif
};

/* built_units.h comes from cmake/rungs.cmake, and has a UNIT for each one that it compiled. */
#define UNIT(unit, name) void cm_install_##unit##_##name(kernel_table *table);
#include "built_units.h"
#undef UNIT

static const struct {
    rung of;
    void (*install)(kernel_table *table);
} units[] = {
#define UNIT(unit, name) {RUNG_##name, cm_install_##unit##_##name},
#include "built_units.h"
#undef UNIT
};

bool cm_is_built(rung which)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (units[i].of == which)
            return true;
    return false;
}

rung cm_nearest_built(rung which)
{
    while (!cm_is_built(which))
        which = ladder[which].base;
    return which;
}

bool cm_builds_on(rung which, rung lower)
{
    return which != RUNG_scalar &&
           (ladder[which].base == lower || cm_builds_on(ladder[which].base, lower));
}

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

    const product_kernel halves = table->products[FORMAT_F16];
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (units[i].of == which)
            units[i].install(table);
    /* AMX's fp16 instructions are a feature of their own, which the first CPUs with AMX lack. */
    if (ladder[which].adds & HAS(AMX_TILE) && !(usable & HAS(AMX_FP16)))
        table->products[FORMAT_F16] = halves;
}

const char *cpumoe_isa_at(size_t index, const char **missing)
{
    rung which = RUNG_scalar;

    while (which < RUNG_COUNT && (!cm_is_built(which) || index--))
        which++;
    if (which == RUNG_COUNT)
        return NULL;
    if (missing) {
        int feature = cm_missing_feature(which, cm_detect_features().usable);
        *missing = feature == FEATURE_COUNT ? NULL : cm_feature_name(feature);
    }
    return ladder[which].name;
}
