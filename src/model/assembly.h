/* The last steps from a recipe and its matrices to a layer, which both kinds of file share. */
#pragma once

#include "model/keys.h"

/* Where a layer's tensors are: "blk.3", or "model.layers.3" and "model.layers.3.mlp". */
typedef struct {
    text layer, block;
} layer_names;

/* The first of `children` that is a tensor in the block, or else in the layer. They have spaces
 * between them. NULL if there is none. */
const tensor *cm_find_in_layer(const cpumoe_model *model, layer_names names, const char *children);

/* Checks that the matrices in the recipe's layer fit together, and adds its norms and scales. */
cpumoe_status cm_assemble_layer(cpumoe_model *model, const architecture *kind, layer_names names,
                                const layer_recipe *recipe, cpumoe_layer *layer,
                                cpumoe_error *error);
