/* Model files. A model maps its files into memory, and describes their layers for the functions of
 * cpumoe.h, which read the weights where they lie. The rules at its top hold here too. */
#ifndef CPUMOE_MODEL_H
#define CPUMOE_MODEL_H

#include <cpumoe/cpumoe.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cpumoe_model_options {
    size_t size;

    /* As in cpumoe_options, but called only while the model opens. It hears, for example, that the
     * system refused to move weights to a NUMA node. */
    void (*log)(void *user, cpumoe_log_level level, const char *message);
    void *log_user;

    /* For expert parallelism: each layer holds only these experts. See cpumoe_layer. */
    size_t first_expert, held_experts;

    bool huge_pages;  /* copy the routed experts into huge pages, which takes as much memory */
    bool numa;        /* move each row of the routed experts to the NUMA node that computes it */
    bool read_ahead;  /* set each layer's `read_ahead`, as is done for a model larger than RAM */
    bool reserved[5]; /* must be zero */
} cpumoe_model_options;

typedef struct cpumoe_model_info {
    const char *architecture;
    size_t layers; /* all of them, with experts or without */
    size_t files;
    size_t file_bytes;
    const char *path; /* as given, or where an OWNER/NAME was found in the cache */
} cpumoe_model_info;

typedef struct cpumoe_model cpumoe_model;

/* Opens a model. `path`, which is UTF-8 on Windows, is one of:
 *
 *   - a GGUF file, or any part of a split one;
 *   - a Hugging Face folder of safetensors files;
 *   - "OWNER/NAME", or "OWNER/NAME:Q4_K_M" for GGUF, which is looked up in the Hugging Face cache.
 *
 * The files must not shrink while the model is open. `options` may be NULL.
 *
 * Errors: CPUMOE_SYSTEM_ERROR if a file can't be opened; CPUMOE_BAD_FILE; CPUMOE_UNSUPPORTED for an
 * unknown architecture or quantization, or a file past the limits in docs/models.md;
 * CPUMOE_OUT_OF_MEMORY. */
CPUMOE_API cpumoe_status cpumoe_model_open(const char *path, const cpumoe_model_options *options,
                                           cpumoe_model **model, cpumoe_error *error);

/* The model's descriptors and weights must not be used after this. Accepts NULL. */
CPUMOE_API void cpumoe_model_close(cpumoe_model *model);

/* The result belongs to the model. NULL gives NULL. */
CPUMOE_API const cpumoe_model_info *cpumoe_model_describe(const cpumoe_model *model);

/* Describes the MoE part of layer number `index`. Call it through the macro below, as
 * cpumoe_model_layer(model, index, &layer, error).
 *
 * The descriptor belongs to the model. You may copy it, and change the copy. Its `router` is NULL
 * if the model routes by more than the layer's input, as by a table of token ids.
 *
 * `size` is the caller's sizeof(cpumoe_layer), and the descriptor gets that size. So a copy of it
 * is complete, whichever version of this header the program was built with.
 *
 * Errors: CPUMOE_NOT_FOUND for a dense or missing layer; CPUMOE_BAD_FILE or CPUMOE_UNSUPPORTED if
 * this layer's tensors or keys are at fault, which leaves the other layers usable;
 * CPUMOE_UNSUPPORTED if the layer needs a field past `size`. */
CPUMOE_API cpumoe_status cpumoe_model_layer_sized(const cpumoe_model *model, size_t index,
                                                  size_t size, const cpumoe_layer **layer,
                                                  cpumoe_error *error);

/* The macro passes `size` for you. The function of the same name serves programs that were built
 * before the macro existed, whose cpumoe_layer ends at `held_experts`. */
CPUMOE_API cpumoe_status cpumoe_model_layer(const cpumoe_model *model, size_t index,
                                            const cpumoe_layer **layer, cpumoe_error *error);
#define cpumoe_model_layer(model, index, layer, error) \
    cpumoe_model_layer_sized(model, index, sizeof(cpumoe_layer), layer, error)

/* Describes one of the model's other linear layers, for cpumoe_linear. `name` is that of its tensor
 * without ".weight": "blk.0.attn_q" or "model.layers.0.self_attn.q_proj". Each call adds a
 * descriptor to the model, so only one thread at a time may call this function.
 * Errors: those of cpumoe_model_layer, and CPUMOE_OUT_OF_MEMORY. */
CPUMOE_API cpumoe_status cpumoe_model_matrix(cpumoe_model *model, const char *name,
                                             const cpumoe_matrix **matrix, cpumoe_error *error);

/* Lists the names that cpumoe_model_matrix takes, in no useful order. Embeddings and routers are
 * among them, and routed experts are not. Returns NULL past the last. */
CPUMOE_API const char *cpumoe_model_matrix_name(const cpumoe_model *model, size_t index);

#ifdef __cplusplus
}
#endif

#endif
