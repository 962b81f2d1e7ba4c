/* The ladder of instruction sets. Each level of it is a rung, which builds on a lower one, down to
 * plain C. These functions choose a rung and gather its kernels. They take the CPU's features as an
 * argument, so tests can ask about any CPU. */
#pragma once

#include "cpu/features.h"
#include "kernel/rungs.h"

/* A build with CPUMOE_NATIVE lacks the rungs that its CPU has no use for. */
bool cm_is_built(rung which);

/* The rung itself if this build has it, or else the highest below it that the build has. */
rung cm_nearest_built(rung which);

/* Whether `lower` is below the rung, on the way down from it to plain C. */
bool cm_builds_on(rung which, rung lower);

const char *cm_rung_name(rung which);

/* Finds a rung by its name, in any letter case. Returns RUNG_COUNT if there is none. */
rung cm_find_rung(const char *name);

/* The first feature that the rung needs and `usable` lacks, or FEATURE_COUNT. */
int cm_missing_feature(rung which, uint32_t usable);

/* The highest rung that can run. That is never AMX, which must be asked for. */
rung cm_best_rung(uint32_t usable);

/* Installs the kernels of each rung from scalar up to this one. Each overwrites only those that it
 * improves. */
void cm_fill_table(kernel_table *table, rung which, uint32_t usable);
