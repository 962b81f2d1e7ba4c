/* A thread that runs one call at a time for its owner. Whichever side waits spins briefly, as the
 * next stage of a layer is microseconds away, and then sleeps. */
#pragma once

#include "os/topology.h"

#include <cpumoe/cpumoe.h>

typedef struct helper helper;

/* `cpus`, if not NULL, confines the thread and must outlive it. */
cpumoe_status cm_helper_start(const cpu_mask *cpus, helper **started, cpumoe_error *error);

/* The helper must be idle. Accepts NULL. */
void cm_helper_stop(helper *self);

/* False in the child of a fork, where the thread is gone: only cm_helper_stop may follow. */
bool cm_helper_alive(const helper *self);

/* Each post is followed by a successful cm_helper_recall or by cm_helper_await. */
void cm_helper_post(helper *self, void (*call)(void *argument, size_t index), void *argument,
                    size_t index);

/* Takes the call back if the thread hasn't begun it. */
bool cm_helper_recall(helper *self);

void cm_helper_await(helper *self);
