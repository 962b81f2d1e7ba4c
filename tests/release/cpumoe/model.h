/* Reading MoE layers from model files, in place. The rules at the top of cpumoe.h hold here too. */
#ifndef CPUMOE_MODEL_H
#define CPUMOE_MODEL_H

#include <cpumoe/cpumoe.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cpumoe_model_options {
    size_t size;

    /* Gets warnings, such as a placement that was refused, and the levels that $CPUMOE_LOG adds.
     * Needed only while the model opens. By default, as in cpumoe_options. */
    void (*log)(void *user, cpumoe_log_level level, const char *message);
    void *log_user;

    /* Expert parallelism: each layer holds only these experts. See cpumoe_layer. */
    size_t first_expert, held_experts;

    bool huge_pages;  /* copy the routed experts into huge pages, at the cost of their size */
    bool numa;        /* move each NUMA node's rows of the routed experts to that node */
    bool read_ahead;  /* set it in each layer. This is done anyway for a model larger than RAM */
    bool reserved[5]; /* must be zero */
} cpumoe_model_options;

typedef struct cpumoe_model_info {
    const char *architecture;
    size_t layers; /* dense ones included */
    size_t files;
    size_t file_bytes;
} cpumoe_model_info;

typedef struct cpumoe_model cpumoe_model;

/* Maps a GGUF file, a split one by any of its parts, or a Hugging Face folder of safetensors files.
 * The path is UTF-8 on Windows. The files must not shrink while the model is open. `options` may be
 * NULL. Errors: CPUMOE_SYSTEM_ERROR if a file can't be opened, CPUMOE_BAD_FILE, CPUMOE_UNSUPPORTED
 * for an unknown architecture or quantization or a file past our limits, CPUMOE_OUT_OF_MEMORY. */
CPUMOE_API cpumoe_status cpumoe_model_open(const char *path, const cpumoe_model_options *options,
                                           cpumoe_model **model, cpumoe_error *error);

/* Its layers and their weights end with it. Accepts NULL. */
CPUMOE_API void cpumoe_model_close(cpumoe_model *model);

/* The result belongs to the model. NULL gives NULL. */
CPUMOE_API const cpumoe_model_info *cpumoe_model_describe(const cpumoe_model *model);

/* The descriptor belongs to the model, and may be copied and changed. It has no router if the
 * model takes that layer's ids from a table of tokens.
 * Errors: CPUMOE_NOT_FOUND for a dense or missing layer; CPUMOE_BAD_FILE or CPUMOE_UNSUPPORTED if
 * this layer's tensors or keys are at fault, which leaves the other layers usable. */
CPUMOE_API cpumoe_status cpumoe_model_layer(const cpumoe_model *model, size_t index,
                                            const cpumoe_layer **layer, cpumoe_error *error);

/* Any other linear layer, for cpumoe_linear, by its name without ".weight": "blk.0.attn_q" or
 * "model.layers.0.self_attn.q_proj". Each call adds a descriptor to the model, so only one thread
 * at a time may make it. Errors: those of cpumoe_model_layer, and CPUMOE_OUT_OF_MEMORY. */
CPUMOE_API cpumoe_status cpumoe_model_matrix(cpumoe_model *model, const char *name,
                                             const cpumoe_matrix **matrix, cpumoe_error *error);

#ifdef __cplusplus
}
#endif

#endif
