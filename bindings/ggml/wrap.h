/* Puts the plug-in between the host and its own CPU backend. */
#pragma once

#include "bindings/ggml/host.h"

/* The host's ggml_backend_dev_by_type, for use before we have met the host. NULL if it has none. */
host_device *find_device(const void *caller, int type);

/* Returns whether the plug-in is at work. Only the first call does anything. If it refuses the
 * host, it says why on one line and changes nothing. */
bool wrap_host(const void *caller);
