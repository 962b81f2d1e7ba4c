/* Finds a checkpoint's MoE layers from the names of its tensors, whatever prefix they have. */
#pragma once

#include "model/assembly.h"

/* What the tensors' names say about one layer. If it has no experts, `names` are absent. */
typedef struct {
    layer_names names;
    text rival;    /* a second MoE module with this layer's number, if there is one */
    text stranger; /* a tensor in the MoE module that we don't know, if there is one */
} layer_survey;

/* Fills in `layers`, which must be zeroed, unless `kind` is NULL. Returns one more than the highest
 * number of a layer, which may be past MOST_LAYERS. */
size_t cm_survey_layers(const cpumoe_model *model, const architecture *kind,
                        layer_survey layers[MOST_LAYERS]);
