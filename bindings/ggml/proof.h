/* A test of the plug-in against the host, which must pass before the plug-in changes anything. */
#pragma once

#include "bindings/ggml/host.h"

/* Computes a small graph on the device's own backend, and again with that backend wrapped. It fails
 * unless we took the nodes that we expect to, and the results agree. */
cpumoe_status prove_on(host_device *cpu, cpumoe_error *error);
