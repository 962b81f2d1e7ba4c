/* Runs a plan's actions as calls of the library. */
#pragma once

#include "bindings/ggml/plan.h"
#include "bindings/ggml/team.h"

typedef struct {
    uint8_t *bytes;
    size_t capacity;
} scratch;

/* What a backend keeps from one action to the next. It starts out zeroed, except for `cancelled`.
 * Only the first of the host's threads uses it. */
typedef struct {
    bool (*cancelled)(void *user); /* as in cpumoe_options */
    void *cancelled_user;

    team *team; /* that of the action that is running */
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    scratch parked;              /* as large as the plan's `parked_bytes` */
    scratch input, ids, weights; /* for a layer's operands, where the host's can't be used */
} runner;

cpumoe_status run_action(runner *self, const action *next, team *threads, cpumoe_error *error);
void free_runner(runner *self);
