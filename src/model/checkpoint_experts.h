/* The matrices of one layer's experts, under the many names that checkpoints give them. */
#pragma once

#include "model/assembly.h"
#include "model/checkpoint.h"

/* One layer of a checkpoint. */
typedef struct {
    checkpoint *files;
    const architecture *kind;
    layer_names names;
} checkpoint_layer;

/* Loads a single matrix: the first of the word list `children` that is a module under `parent`.
 * Leaves `loaded` alone if there is none. */
cpumoe_status cm_load_child(const checkpoint_layer *from, text parent, const char *children,
                            const cpumoe_matrix **loaded, cpumoe_error *error);

/* Loads the routed experts that `layer` says are held. */
cpumoe_status cm_load_routed(const checkpoint_layer *from, cpumoe_layer *layer,
                             cpumoe_error *error);

/* Loads the shared expert and its router, if the layer has them. */
cpumoe_status cm_load_shared(const checkpoint_layer *from, cpumoe_layer *layer,
                             cpumoe_error *error);

/* Takes the place of cm_load_shared where the router also weighs the `count` shared experts. They
 * become the last of the routed experts, and top_k grows to include them. */
cpumoe_status cm_append_shared(const checkpoint_layer *from, size_t count, cpumoe_layer *layer,
                               cpumoe_error *error);
