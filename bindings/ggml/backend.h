/* One backend for each of the host's contexts: it computes the splits that were given to us. */
#pragma once

#include "bindings/ggml/host.h"

/* NULL only if the host can't make a CPU backend, or memory runs out. */
host_backend *create_backend(host_device *device, const char *parameters);

void set_thread_count(host_backend *backend, int threads);

/* For the one line that says how many layers we took. */
void note_layer(const tensor *weights);
