/* The part of reading layers that is the same for both kinds of file. A reader finds a layer's keys
 * and matrices, and these functions check them and make the descriptor. */
#pragma once

#include "model/keys.h"

/* The prefixes of a layer's tensors: that of the whole layer, such as "model.layers.3", and that of
 * its MoE module, such as "model.layers.3.mlp". In GGUF both are like "blk.3". */
typedef struct {
    text layer, moe;
} layer_names;

/* Finds the first tensor of the word list `children` in the MoE module, or failing that in the
 * layer. Returns NULL if there is none. */
const tensor *cm_find_in_layer(const cpumoe_model *model, layer_names names, const char *children);

/* Checks that the matrices in the recipe's layer fit together, and adds its norms and scales. */
cpumoe_status cm_assemble_layer(cpumoe_model *model, const architecture *kind, layer_names names,
                                const layer_recipe *recipe, cpumoe_layer *layer,
                                cpumoe_error *error);

/* Reads every layer. If one can't be read, its error is kept for whoever asks for that layer, and
 * the others stay usable. Only a lack of memory fails the whole model. */
cpumoe_status cm_load_layers(cpumoe_model *model, size_t count, model_reader reader,
                             cpumoe_error *error);

/* Sets the layer's first and held experts from the model's options, once `experts` is known. */
cpumoe_status cm_hold_experts(const cpumoe_model *model, cpumoe_layer *layer, cpumoe_error *error);
