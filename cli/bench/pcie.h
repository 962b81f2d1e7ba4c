/* Would it be faster to copy experts to a GPU than to compute them here? This times copies from
 * pinned memory, through the CUDA driver if one loads at run time. */
#pragma once

#include "cli/bench/measure.h"

typedef struct {
    bool measured;     /* else given by the user, or absent */
    double rate;       /* bytes a second, alone; 0 if absent */
    double fixed_cost; /* of the smallest copy, in seconds; 0 unless measured */
    char device[128];
} pcie_link;

/* Leaves `link` alone where there is no driver or no GPU. */
void measure_pcie(pcie_link *link);

/* Copying and computing compete for memory, so this times both at once. It fills in the row's
 * copy_rate and shared_byte_rate. */
void measure_contention(const pcie_link *link, workload *load, bench_row *row);

/* C is the rate at which the CPU gets through weights, and P that of the copy, while both run. */
typedef struct {
    double ratio;                 /* C / P */
    double share;                 /* of the experts that are worth copying: P / (P + C) */
    double share_with_fixed_cost; /* the share at which both sides end together */
    bool copying_wins;            /* copying all of them beats computing all of them */
} pcie_advice;

pcie_advice advise_on_copying(const pcie_link *link, const bench_row *row);

/* Tests the advice by following it: copies that many whole experts while it computes the rest.
 * Fills in the row's copied_experts and gain_from_copying, with NaN where there is no GPU. */
void try_advice(const pcie_link *link, workload *load, bench_row *row);
