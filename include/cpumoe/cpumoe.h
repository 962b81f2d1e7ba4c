/* cpumoe: a Mixture-of-Experts layer on the CPU.
 *
 * These rules hold for every function, unless its comment says more.
 *
 * Descriptors  Structs that begin with `size` are filled in by designated initializer or after
 *              zeroing, with `size = sizeof(the struct)`. Zero is the default of every field.
 *              They grow only at the end, so a program keeps working with later libraries.
 * Ownership    Pointers passed in are borrowed for the call. Weights are never written or copied.
 *              Strings handed out belong to the library and last as long as their handle, or for
 *              ever where there is none.
 * Errors       A function that can fail returns a status and, if `error` is not NULL, describes
 *              the cause there. It has then written no output. Each can give
 *              CPUMOE_BAD_ARGUMENT, and each that takes a workspace CPUMOE_OUT_OF_MEMORY.
 * Threads      A workspace serves one call at a time. All else may be shared between threads,
 *              up to the call that destroys it.
 * Strides      are in bytes. Zero means that the rows follow one another. */
#ifndef CPUMOE_CPUMOE_H
#define CPUMOE_CPUMOE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CPUMOE_VERSION "0.2.0"

#if !defined(CPUMOE_BUILDING_SHARED)
#define CPUMOE_API
#elif defined(_WIN32)
#define CPUMOE_API __declspec(dllexport)
#else
#define CPUMOE_API __attribute__((visibility("default")))
#endif

/* The version of the library that is loaded. CPUMOE_VERSION is that of the header. */
CPUMOE_API const char *cpumoe_version(void);

/* ---- Errors ------------------------------------------------------------------------------ */

typedef enum cpumoe_status {
    CPUMOE_OK = 0,
    CPUMOE_BAD_ARGUMENT = 1,
    CPUMOE_UNSUPPORTED = 2, /* well formed, but beyond this library or this CPU */
    CPUMOE_BAD_FILE = 3,    /* damaged, or not what its name says */
    CPUMOE_OUT_OF_MEMORY = 4,
    CPUMOE_SYSTEM_ERROR = 5, /* the operating system refused a file or a thread */
    CPUMOE_NOT_FOUND = 6,    /* the model has no such MoE layer */
    CPUMOE_CANCELLED = 7     /* see `cancelled` in cpumoe_options */
} cpumoe_status;

typedef struct cpumoe_error {
    char message[512]; /* one line of UTF-8, free of control codes */
} cpumoe_error;

/* ---- Formats ----------------------------------------------------------------------------- */

/* Formats that GGUF has carry GGUF's numbers. */
typedef enum cpumoe_format {
    CPUMOE_F32 = 0,
    CPUMOE_F16 = 1,
    CPUMOE_Q4_0 = 2,
    CPUMOE_Q4_1 = 3,
    CPUMOE_Q5_0 = 6,
    CPUMOE_Q5_1 = 7,
    CPUMOE_Q8_0 = 8,
    CPUMOE_Q2_K = 10,
    CPUMOE_Q3_K = 11,
    CPUMOE_Q4_K = 12,
    CPUMOE_Q5_K = 13,
    CPUMOE_Q6_K = 14,
    CPUMOE_IQ2_XXS = 16,
    CPUMOE_IQ2_XS = 17,
    CPUMOE_IQ3_XXS = 18,
    CPUMOE_IQ1_S = 19,
    CPUMOE_IQ4_NL = 20,
    CPUMOE_IQ3_S = 21,
    CPUMOE_IQ2_S = 22,
    CPUMOE_IQ4_XS = 23,
    CPUMOE_IQ1_M = 29,
    CPUMOE_BF16 = 30,
    CPUMOE_TQ1_0 = 34,
    CPUMOE_TQ2_0 = 35,
    CPUMOE_MXFP4 = 39,
    CPUMOE_NVFP4 = 40,
    CPUMOE_Q1_0 = 41,
    CPUMOE_Q2_0 = 42,
    CPUMOE_F8_E4M3 = 43,

    /* The planar formats of safetensors files, whose scales lie apart from their codes. Nibbles
     * come in order, the low one first. docs/formats.md has the layouts. */
    CPUMOE_MXFP4_PLANAR = 256, /* E2M1 nibbles; an E8M0 scale for each 32 */
    CPUMOE_NVFP4_PLANAR = 257, /* E2M1 nibbles; an E4M3 scale for each 16 */
    CPUMOE_INT4 = 258,         /* nibbles, less 8; a float scale for each group */
    CPUMOE_GPTQ = 259,         /* nibbles, less the group's zero; a float scale. Transposed */
    CPUMOE_FP8 = 260,          /* E4M3 bytes; a float scale for each group of rows and columns */
    CPUMOE_MXFP8 = 261,        /* E4M3 bytes; an E8M0 scale for each 32 */
    CPUMOE_UINT4 = 262,        /* nibbles, less the group's zero; a float scale */
    CPUMOE_INT8 = 263,         /* signed bytes; a float scale for each group */
    CPUMOE_UINT8 = 264,        /* unsigned bytes, less the group's zero; a float scale */
    CPUMOE_GPTQ8 = 265,        /* GPTQ with bytes for nibbles */
    CPUMOE_AWQ = 266,          /* GPTQ's arithmetic, with a column's nibbles side by side */

    CPUMOE_E8M0 = 512, /* 2^(byte - 127): only as the `group_scale_format` of FP8 */

    CPUMOE_FORMAT_RESERVED = 0x7fffffff /* keeps the type 32 bits wide */
} cpumoe_format;

typedef struct cpumoe_format_info {
    cpumoe_format format;
    const char *name;     /* such as "Q4_K" */
    size_t block_weights; /* a row is a whole number of blocks; 1 for floats */
    size_t block_bytes;   /* without the scales, in a planar format */
} cpumoe_format_info;

/* Lists the formats. Returns NULL past the last. */
CPUMOE_API const cpumoe_format_info *cpumoe_format_at(size_t index);

/* Returns NULL for a format that this library lacks. */
CPUMOE_API const cpumoe_format_info *cpumoe_format_describe(cpumoe_format format);

/* ---- Contexts: which kernels run, on which threads --------------------------------------- */

/* Lists the rungs (instruction sets) compiled in, from the lowest. Returns NULL past the last.
 * `*missing`, if asked for, names a feature that this machine lacks for it, or is NULL. */
CPUMOE_API const char *cpumoe_isa_at(size_t index, const char **missing);

/* Must call task(argument, i) once for each i below `count`, and return when all have. Any order
 * and any threads will do, even one after another: a task waits only for work that another has
 * already begun. `count` is at most the context's `threads`. Called from several threads at once if
 * the context's workspaces are. */
typedef void (*cpumoe_parallel_for)(void *user, size_t count,
                                    void (*task)(void *argument, size_t index), void *argument);

typedef enum cpumoe_log_level {
    CPUMOE_LOG_WARNING = 0,
    CPUMOE_LOG_INFO = 1,
    CPUMOE_LOG_DEBUG = 2
} cpumoe_log_level;

typedef struct cpumoe_options {
    size_t size;
    const char *isa; /* default: $CPUMOE_ISA, else the best that the CPU has below "amx" */
    size_t threads;  /* at most 1024. Default: $CPUMOE_THREADS, else the cores we may use */

    /* Runs the work in place of the built-in pool. */
    cpumoe_parallel_for parallel_for;
    void *parallel_for_user;

    /* Gets warnings, and the levels that $CPUMOE_LOG ("info" or "debug") adds. By default the
     * library is silent, or writes to stderr if $CPUMOE_LOG is set. */
    void (*log)(void *user, cpumoe_log_level level, const char *message);
    void *log_user;

    size_t linear_limit;    /* see cpumoe_linear_preferred. Default: 1 MiB */
    bool amx;               /* use AMX if possible, as isa "amx" and $CPUMOE_AMX=1 do */
    bool scalar_quantizers; /* take the quantizers from the scalar rung: the same bytes, slower */
    bool reserved[6];       /* must be zero */

    /* Asked between the tasks of a long call, by any of its threads. Once it returns true, the call
     * soon ends with CPUMOE_CANCELLED: the one error that may leave output half written. */
    bool (*cancelled)(void *user);
    void *cancelled_user;
} cpumoe_options;

typedef struct cpumoe_context_info {
    const char *isa; /* the rung chosen */
    const char *isa_reason;
    const char *cpu;      /* its model name */
    const char *features; /* those detected that matter here, separated by spaces */
    size_t threads;
    const char *threads_reason;
    size_t cache_bytes; /* all last-level caches within reach; 0 if unknown */
    double cpu_quota;   /* in CPUs; 0 if there is none */
} cpumoe_context_info;

typedef struct cpumoe_context cpumoe_context;

/* `options` may be NULL. The callbacks and their data must outlive the context.
 * Errors: CPUMOE_UNSUPPORTED for a rung that the CPU lacks (but "amx" falls back, with a
 * warning), CPUMOE_OUT_OF_MEMORY, CPUMOE_SYSTEM_ERROR if a thread can't start. */
CPUMOE_API cpumoe_status cpumoe_context_create(const cpumoe_options *options,
                                               cpumoe_context **context, cpumoe_error *error);

/* Destroy its workspaces first. Accepts NULL. */
CPUMOE_API void cpumoe_context_destroy(cpumoe_context *context);

/* The result belongs to the context. NULL gives NULL. */
CPUMOE_API const cpumoe_context_info *cpumoe_context_describe(const cpumoe_context *context);

/* ---- Workspaces: the memory of one call at a time ---------------------------------------- */

typedef struct cpumoe_workspace_info {
    size_t bytes;       /* memory held */
    const char *kernel; /* the highest rung whose product kernels ran in the last call, or "" */
} cpumoe_workspace_info;

typedef struct cpumoe_workspace cpumoe_workspace;

/* A workspace serves any layer. It grows to the largest call that it has seen, and a call that
 * fits allocates nothing. Errors: CPUMOE_OUT_OF_MEMORY. */
CPUMOE_API cpumoe_status cpumoe_workspace_create(cpumoe_context *context,
                                                 cpumoe_workspace **workspace, cpumoe_error *error);

/* Waits for a submitted call first. Accepts NULL. */
CPUMOE_API void cpumoe_workspace_destroy(cpumoe_workspace *workspace);

/* The result belongs to the workspace, and holds until its next call. NULL gives NULL. */
CPUMOE_API const cpumoe_workspace_info *cpumoe_workspace_describe(cpumoe_workspace *workspace);

/* ---- Weights ----------------------------------------------------------------------------- */

/* Where the scales or zeros of a planar format lie. The fields are those of cpumoe_matrix. */
typedef struct cpumoe_plane {
    const void *data;
    size_t row_stride;
    size_t expert_stride;
    const void *const *expert_data;
} cpumoe_plane;

/* One matrix, or one for each expert: y[row] = dot(weights[row], x) * scale + bias[row]. */
typedef struct cpumoe_matrix {
    size_t size;
    size_t rows;    /* outputs, at most 2^24 */
    size_t columns; /* inputs, at most 2^24 */
    cpumoe_format format;
    cpumoe_format bias_format; /* F32, F16 or BF16 */

    const void *data; /* the first expert's rows. Any alignment will do */
    size_t row_stride;
    size_t expert_stride;
    const void *const *expert_data; /* in place of `data`: a pointer for each expert */

    const void *bias;   /* [experts][rows], or NULL */
    size_t bias_stride; /* between experts */
    const float *scale; /* [experts], or NULL */

    /* Planar formats. A side of a group is a power of two, with at least 32 columns, or else the
     * whole side of the matrix. Default: 128. The MX formats and NVFP4 have no choice of columns,
     * and only FP8 has groups of several rows. */
    cpumoe_plane group_scales, group_zeros;
    size_t group_columns, group_rows;
    cpumoe_format group_scale_format; /* F32, F16 or BF16, where there is a choice */
    bool zeros_less_one; /* GPTQ version 1: a zero is its code + 1, which wraps round */

    /* F32, F16 and BF16 may be stored as [columns][rows], and GPTQ and AWQ always are.
     * `row_stride` then lies between the rows as stored. Such a matrix needs at least 16 `rows`,
     * and AWQ 128. */
    bool transposed;
    union {
        bool reserved[2]; /* the second must be zero */

        /* With `zeros_less_one`: the ones were subtracted from whole words of zeros, as GPTQModel
         * does it, so that a zero of 0 has borrowed from the next. */
        bool zeros_borrow;
    };

    /* [experts][columns], or NULL: the input that each column multiplies. */
    const uint32_t *column_order;
} cpumoe_matrix;

/* With a gate, an expert computes down(f(gate(x)) * up(x)); without, down(f(up(x))). */
typedef enum cpumoe_activation {
    CPUMOE_SILU = 0,
    CPUMOE_GELU = 1,
    CPUMOE_GELU_TANH = 2,
    CPUMOE_RELU = 3,
    CPUMOE_RELU_SQUARED = 4,
    CPUMOE_SWIGLU_OAI = 5, /* gpt-oss: gate * sigmoid(swiglu_alpha * gate) * (up + 1) */
    CPUMOE_SITU = 6        /* Kimi K3: gate * sigmoid(gate) * up, with `gate_cap` and `up_cap` */
} cpumoe_activation;

/* Turns the router's logits into scores. "Top-k, then softmax" is CPUMOE_SOFTMAX renormalised. */
typedef enum cpumoe_scoring {
    CPUMOE_SOFTMAX = 0,
    CPUMOE_SIGMOID = 1,
    CPUMOE_SQRT_SOFTPLUS = 2,
    CPUMOE_SPARSEMIXER = 3 /* Phi-MoE: each choice's softmax among the logits just below its own */
} cpumoe_scoring;

/* An RMS norm: x / sqrt(mean(x * x) + epsilon) * weight. An epsilon of zero means no norm. */
typedef struct cpumoe_norm {
    const float *weight; /* one for each value, or NULL */
    float epsilon;
    bool weight_first; /* the weight multiplies x before the norm, rather than after it */
    bool per_expert;   /* for expert_norm: `weight` has a row for each held expert */
    bool reserved[2];  /* must be zero */
} cpumoe_norm;

typedef struct cpumoe_layer {
    size_t size;
    size_t experts; /* at most 65536 */

    /* The routed experts. `gate` may be NULL. For a merged gate and up, point both into it. */
    const cpumoe_matrix *gate, *up, *down;
    cpumoe_activation activation;
    float clamp; /* if positive: f's argument is at most this, and `up` within +-this */

    /* The shared expert, if any. `shared_router` has one row, whose sigmoid weights it. */
    const cpumoe_matrix *shared_gate, *shared_up, *shared_down, *shared_router;
    float shared_clamp;

    /* The router. With `router` NULL, every batch must bring its routes. A router can't be
     * transposed floats. */
    cpumoe_scoring scoring;
    const cpumoe_matrix *router;
    size_t top_k;
    const float *selection_bias; /* [experts]: added to scores to choose, never to weigh */
    size_t groups, top_groups;   /* choose only within the groups whose best two sum highest */
    float route_scale;           /* multiplies the weights last. Zero means 1 */
    bool renormalize;            /* make the chosen scores sum to 1 */

    bool weight_inputs; /* Llama 4: a route's weight multiplies the expert's input, not output */
    bool read_ahead;    /* the weights are mapped and may be on disk: ask for the routed experts */
    bool interleaved;   /* gpt-oss: no `gate`, as `up` has both, the gate's in its even rows */

    /* Expert parallelism: the routed matrices hold only `held_experts` experts (zero means the
     * rest), from `first_expert` on. Routes to the others are skipped. */
    size_t first_expert, held_experts;

    /* A cap c turns x into c * tanh(x / c). Zero means no cap. */
    float gate_cap, up_cap; /* of CPUMOE_SITU. The sigmoid gets the gate without its cap */
    float logit_cap;        /* of the router's logits */

    float swiglu_alpha;        /* of CPUMOE_SWIGLU_OAI. Default: 1.702 */
    float sparsemixer_epsilon; /* "just below" is within twice this, relatively */
    bool clamp_after;          /* both clamps limit f's result, rather than its argument */
    bool bias_on_logits;       /* the selection bias is added to logits, rather than to scores */
    bool group_by_best;        /* DeepSeek-V2: groups rank by their best score alone */
    bool reserved[1];          /* must be zero */

    /* Gemma 4: [experts], or NULL. Each multiplies its expert's weight, after `route_scale`. */
    const float *route_scales;

    /* LongCat: the last so many of `experts` have no matrices, and give back their input. */
    size_t identity_experts;

    /* Latent experts work in a narrower space, between these two projections. Each projection and
     * norm below is left out where the layer lacks it:
     *
     *   routes = router(router_norm(x))
     *   z      = routed_input_norm(to_latent(x))
     *   routed = from_latent(routed_output_norm(the weighted sum of expert_norm(expert(z))))
     *   shared = shared_output_norm(shared expert(shared_input_norm(x)))
     *   output = output_norm(routed + shared)
     *
     * routed_output_norm and output_norm need the whole sum, so all experts must be held. */
    const cpumoe_matrix *to_latent, *from_latent;
    cpumoe_norm router_norm, routed_input_norm, expert_norm, routed_output_norm;
    cpumoe_norm shared_input_norm, shared_output_norm, output_norm;
} cpumoe_layer;

/* ---- Computing --------------------------------------------------------------------------- */

/* Each array must be aligned for its elements. */
typedef struct cpumoe_batch {
    size_t size;
    size_t tokens; /* may be zero */
    const void *input;
    size_t input_stride;
    void *output;
    size_t output_stride;
    cpumoe_format input_format, output_format; /* F32, F16 or BF16 */

    /* Routes from the caller, [tokens][slots]. An id may repeat, and -1 skips its slot. */
    size_t slots; /* at most 65536. Default: the layer's top_k */
    const int32_t *ids;
    size_t ids_stride;
    const float *weights;
    size_t weights_stride;

    /* For cpumoe_forward with `ids`: the output has a row for each slot, (token * slots + slot),
     * with that expert's own result, or zeros for a skipped one. `weights` are not read, the
     * shared expert is left out, and the output must not overlap the input. */
    bool output_per_slot;
    bool reserved[7]; /* must be zero */
} cpumoe_batch;

/* The whole layer, from input [tokens][hidden] to output [tokens][hidden], which may be the same
 * array. The layer's router runs unless the batch has `ids` and `weights`. A token that meets an
 * infinity or a NaN, in its input or between the projections, gets NaN throughout. */
CPUMOE_API cpumoe_status cpumoe_forward(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                        const cpumoe_batch *batch, cpumoe_error *error);

/* Checks the arguments, starts cpumoe_forward on another thread, and returns. The descriptors are
 * copied; weights and arrays must stay as they are until cpumoe_wait, which must be the
 * workspace's next call. Errors: also CPUMOE_SYSTEM_ERROR if that thread can't start. */
CPUMOE_API cpumoe_status cpumoe_submit(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                       const cpumoe_batch *batch, cpumoe_error *error);

/* Returns the status of the submitted call once it is done, or CPUMOE_OK if there is none. */
CPUMOE_API cpumoe_status cpumoe_wait(cpumoe_workspace *workspace, cpumoe_error *error);

/* The router alone: writes `ids` and `weights`, [tokens][top_k], best first. Only the batch's
 * input and the layer's `experts` and router fields are read. */
CPUMOE_API cpumoe_status cpumoe_route(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                      const cpumoe_batch *batch, int32_t *ids, float *weights,
                                      cpumoe_error *error);

/* The product with selected experts: output row (token * slots + slot) is the matrix of that
 * slot's expert times an input row, or zeros for id -1. The input has a row per token or, with
 * `input_per_slot`, a row per slot like the output, which it must not overlap. The batch's
 * `weights` are not read. */
CPUMOE_API cpumoe_status cpumoe_expert_product(cpumoe_workspace *workspace,
                                               const cpumoe_matrix *matrix, size_t experts,
                                               const cpumoe_batch *batch, bool input_per_slot,
                                               cpumoe_error *error);

/* A plain linear layer, from input [tokens][columns] to output [tokens][rows]. They must not
 * overlap. */
CPUMOE_API cpumoe_status cpumoe_linear(cpumoe_workspace *workspace, const cpumoe_matrix *matrix,
                                       const cpumoe_batch *batch, cpumoe_error *error);

/* Up to 8 linear layers with one input, such as attention's projections, in one call that prepares
 * that input once. The batches must agree in `tokens` and in their three input fields. */
CPUMOE_API cpumoe_status cpumoe_linears(cpumoe_workspace *workspace, size_t count,
                                        const cpumoe_matrix *const *matrices,
                                        const cpumoe_batch *const *batches, cpumoe_error *error);

/* Whether cpumoe_linear should run this matrix rather than the host's BLAS: yes for quantized
 * weights, and for floats up to the context's `linear_limit`; no for a matrix that it would
 * refuse. `tokens` may be zero if unknown. `*reason`, if asked for, says why. */
CPUMOE_API bool cpumoe_linear_preferred(const cpumoe_context *context, const cpumoe_matrix *matrix,
                                        size_t tokens, const char **reason);

/* Quantizes `count` values, a multiple of 256, to ggml's Q8_K, byte for byte as its reference
 * does. A block takes 292 bytes: a float scale, 256 int8 codes, and their int16 sums by 16. */
CPUMOE_API cpumoe_status cpumoe_quantize_q8_k(const cpumoe_context *context, const float *values,
                                              size_t count, void *blocks, cpumoe_error *error);

/* ---- This machine's limits --------------------------------------------------------------- */

typedef enum cpumoe_limit {
    CPUMOE_LIMIT_READ = 0, /* bytes a second, from `memory` */
    CPUMOE_LIMIT_INT8 = 1, /* operations a second, a multiply-add being two */
    CPUMOE_LIMIT_F32 = 2,
    CPUMOE_LIMIT_BF16 = 3 /* the same as F32 on rungs without a bf16 dot */
} cpumoe_limit;

/* Times one limit once, on the context's rung and threads. CPUMOE_LIMIT_READ is the best of
 * several loops, each over its own part of `memory`, which must be at least 1 MiB and in no cache.
 * The others ignore `memory` and take a few milliseconds. */
CPUMOE_API cpumoe_status cpumoe_measure(cpumoe_workspace *workspace, cpumoe_limit limit,
                                        const void *memory, size_t bytes, double *per_second,
                                        cpumoe_error *error);

#ifdef __cplusplus
}
#endif

#endif
