/* An executor on a host's OpenMP threads, by the interface that gcc's and LLVM's runtimes both
 * have. Each binding finds these functions in the runtime that its host has loaded. */
#pragma once

#include <stddef.h>

typedef struct {
    void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
    int (*thread_number)(void);
    int (*thread_count)(void);
    size_t threads;
} openmp_team;

/* A cpumoe_parallel_for, whose `user` is an openmp_team. */
void run_on_openmp(void *user, size_t count, void (*task)(void *, size_t), void *argument);
