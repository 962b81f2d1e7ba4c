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

/* Loads the first of `children` that is a module under `parent`, as a single matrix. They have
 * spaces between them. Leaves `loaded` alone if there is none. */
cpumoe_status cm_load_child(const checkpoint_layer *from, text parent, const char *children,
                            const cpumoe_matrix **loaded, cpumoe_error *error);

/* `layer` says which experts are held. */
cpumoe_status cm_load_routed(const checkpoint_layer *from, cpumoe_layer *layer,
                             cpumoe_error *error);

cpumoe_status cm_load_shared(const checkpoint_layer *from, cpumoe_layer *layer,
                             cpumoe_error *error);

/* For an architecture whose router also weighs its `count` shared experts. They become the last of
 * the routed ones, which every token is to choose. */
cpumoe_status cm_append_shared(const checkpoint_layer *from, size_t count, cpumoe_layer *layer,
                               cpumoe_error *error);
