/* Choosing a rung, and gathering its kernels. These are pure functions of the features. */
#pragma once

#include "cpu/features.h"
#include "kernel/rungs.h"

/* A build with CPUMOE_NATIVE lacks the rungs that its CPU has no use for. */
bool cm_is_built(rung which);

/* The rung itself, or else the highest built one that it builds on. */
rung cm_nearest_built(rung which);

const char *cm_rung_name(rung which);

/* In any letter case. RUNG_COUNT if there is none. */
rung cm_find_rung(const char *name);

/* The first feature that the rung needs and `usable` lacks, or FEATURE_COUNT. */
int cm_missing_feature(rung which, uint32_t usable);

/* The highest rung that can run, AMX aside. */
rung cm_best_rung(uint32_t usable);

void cm_fill_table(kernel_table *table, rung which, uint32_t usable);
