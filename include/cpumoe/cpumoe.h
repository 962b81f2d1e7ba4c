/* cpumoe: a Mixture-of-Experts layer on the CPU.
 *
 * A program creates a context, which chooses the kernels and the threads, and then a workspace,
 * which holds the memory of a call. It describes its weights in a cpumoe_layer, or takes one from a
 * model file (model.h). It describes its tokens in a cpumoe_batch, and calls cpumoe_forward.
 *
 * The words used here:
 *
 * Rung         An instruction set that cpumoe has kernels for, such as "avx2". The rungs form a
 *              ladder, from plain C upwards. Names in this interface call a rung `isa`.
 * Route        One token's choice of one expert: the expert's id, and the weight of its result.
 * Slot         The place of a route among those of its token. All tokens have equally many.
 * Hidden       The number of values in a token, as it enters and leaves the layer.
 *
 * These rules hold for every function, unless its comment says more:
 *
 * Descriptors  A descriptor is a struct that begins with `size`. Fill it in with a designated
 *              initializer, or zero it first, and set `size = sizeof(the struct)`. A field that
 *              is left at zero takes its default. Descriptors grow only at the end, so a program
 *              keeps working with later libraries.
 * Ownership    Pointers passed in are borrowed for the call. Weights are never written or copied.
 *              A string that the library returns is its own. It lasts as long as the context,
 *              workspace or model that it came from, or for ever if it came from none.
 * Errors       A function that can fail returns a status and, if `error` is not NULL, describes
 *              the cause there. It has then written no output. Any such function can return
 *              CPUMOE_BAD_ARGUMENT, and any that takes a workspace CPUMOE_OUT_OF_MEMORY.
 * Threads      A workspace serves one call at a time. Everything else may be shared between
 *              threads, up to the call that destroys it.
 * Strides      A stride is the distance in bytes from the start of one row, or expert, to the
 *              start of the next. Zero means that they follow one another without a gap. */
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

/* How weights are stored. A format that GGUF also has keeps its GGUF type number. */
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

    /* The planar formats, which safetensors files use. Each weight is stored as a small code, and
     * the scales lie in a separate array, a plane. The weights that share a scale are a scale
     * group. A nibble is 4 bits, and a byte's low one comes first. See docs/formats.md. */
    CPUMOE_MXFP4_PLANAR = 256, /* E2M1 nibbles; an E8M0 scale for each 32 */
    CPUMOE_NVFP4_PLANAR = 257, /* E2M1 nibbles; an E4M3 scale for each 16 */
    CPUMOE_INT4 = 258,         /* nibbles minus 8; a float scale for each scale group */
    CPUMOE_GPTQ = 259,         /* as UINT4, but transposed */
    CPUMOE_FP8 = 260,          /* E4M3 bytes; a float scale for each scale group */
    CPUMOE_MXFP8 = 261,        /* E4M3 bytes; an E8M0 scale for each 32 */
    CPUMOE_UINT4 = 262,        /* nibbles; a zero point and a float scale for each scale group */
    CPUMOE_INT8 = 263,         /* signed bytes; a float scale for each scale group */
    CPUMOE_UINT8 = 264,        /* as UINT4, but with unsigned bytes */
    CPUMOE_GPTQ8 = 265,        /* as GPTQ, but with unsigned bytes */
    CPUMOE_AWQ = 266,          /* as GPTQ, but a word holds 8 rows rather than 8 columns */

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

/* Lists the names of the rungs that were compiled in, from the lowest. Returns NULL past the last.
 * If `missing` is not NULL, it gets the name of a feature that the rung needs and this machine
 * lacks, or NULL if the rung can run here. */
CPUMOE_API const char *cpumoe_isa_at(size_t index, const char **missing);

/* A parallel loop that the host provides, so that cpumoe runs on the host's own threads.
 *
 * It must call task(argument, i) once for each i below `count`, and return when all those calls
 * have. Any order and any threads will do, even one call after another, because a call waits only
 * for work that another has already begun. `count` is at most the context's `threads`.
 *
 * If several threads use the context's workspaces at once, they also call this function at once. */
typedef void (*cpumoe_parallel_for)(void *user, size_t count,
                                    void (*task)(void *argument, size_t index), void *argument);

typedef enum cpumoe_log_level {
    CPUMOE_LOG_WARNING = 0,
    CPUMOE_LOG_INFO = 1,
    CPUMOE_LOG_DEBUG = 2
} cpumoe_log_level;

typedef struct cpumoe_options {
    size_t size;
    const char *isa; /* the rung. Default: $CPUMOE_ISA, else this CPU's highest below "amx" */
    size_t threads;  /* at most 1024. Default: $CPUMOE_THREADS, else the cores we may use */

    /* If set, this runs the work, and the library starts no pool of threads. */
    cpumoe_parallel_for parallel_for;
    void *parallel_for_user;

    /* Receives warnings, and more if $CPUMOE_LOG is "info" or "debug". Without this callback the
     * library is silent, unless $CPUMOE_LOG is set: then it writes to stderr. */
    void (*log)(void *user, cpumoe_log_level level, const char *message);
    void *log_user;

    size_t linear_limit;    /* see cpumoe_linear_preferred. Default: 1 MiB */
    bool amx;               /* use AMX if possible, as isa "amx" and $CPUMOE_AMX=1 do */
    bool scalar_quantizers; /* quantize inputs in plain C: slower, with the same bytes */
    bool reserved[6];       /* must be zero */

    /* Lets the host stop a long call. Any of the call's threads may ask this function, from time to
     * time. Once it returns true, the call soon ends with CPUMOE_CANCELLED. That is the one error
     * that may leave the output half written. */
    bool (*cancelled)(void *user);
    void *cancelled_user;
} cpumoe_options;

typedef struct cpumoe_context_info {
    const char *isa;        /* the rung chosen */
    const char *isa_reason; /* why, in words */
    const char *cpu;        /* the CPU's model name */
    const char *features;   /* those of its features that rungs need, separated by spaces */
    size_t threads;
    const char *threads_reason; /* why that many, in words */
    size_t cache_bytes;         /* the last-level caches of the cores we may use; 0 if unknown */
    double cpu_quota;           /* the cgroup's limit, in CPUs; 0 if there is none */
} cpumoe_context_info;

typedef struct cpumoe_context cpumoe_context;

/* Chooses the rung and the threads. `options` may be NULL. The callbacks and their data must
 * outlive the context.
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

/* A workspace holds a call's intermediate results, and serves any layer. It grows to the largest
 * call that it has seen, and a call that fits allocates nothing. Errors: CPUMOE_OUT_OF_MEMORY. */
CPUMOE_API cpumoe_status cpumoe_workspace_create(cpumoe_context *context,
                                                 cpumoe_workspace **workspace, cpumoe_error *error);

/* Waits for a submitted call first. Accepts NULL. */
CPUMOE_API void cpumoe_workspace_destroy(cpumoe_workspace *workspace);

/* The result belongs to the workspace, and holds until its next call. NULL gives NULL. */
CPUMOE_API const cpumoe_workspace_info *cpumoe_workspace_describe(cpumoe_workspace *workspace);

/* ---- Weights ----------------------------------------------------------------------------- */

/* Where the scales, or the zero points, of a planar format lie. The fields mean what they do in
 * cpumoe_matrix. */
typedef struct cpumoe_plane {
    const void *data;
    size_t row_stride;
    size_t expert_stride;
    const void *const *expert_data;
} cpumoe_plane;

/* One matrix of weights, or one for each expert. For an input x it computes
 *
 *   y[row] = dot(weights[row], x) * scale + bias[row] */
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

    /* For planar formats: the scales, the zero points, and the shape of a scale group.
     *
     * `group_columns` is a power of two from 32 on, or all the columns. The MX formats and NVFP4
     * fix it themselves. `group_rows` is for FP8 alone: a power of two, or all the rows. Both
     * default to 128. */
    cpumoe_plane group_scales, group_zeros;
    size_t group_columns, group_rows;
    cpumoe_format group_scale_format; /* F32, F16 or BF16, where there is a choice */
    bool zeros_less_one; /* GPTQ version 1: add 1 to each stored zero point, wrapping round */

    /* F32, F16 and BF16 may be stored as [columns][rows], and GPTQ and AWQ always are.
     * `row_stride` is then the distance between the rows as stored. Such a matrix needs at least 16
     * `rows`, or 128 in AWQ. */
    bool transposed;
    union {
        bool reserved[2]; /* the second must be zero */

        /* Goes with `zeros_less_one`. GPTQModel subtracts the ones from a whole 32-bit word of
         * zero points at once, so a zero point of 0 borrows from its neighbour. Set this for such
         * a file, and the borrow is undone. */
        bool zeros_borrow;
    };

    /* For weights whose columns were reordered: the index of the input value that each column
     * multiplies, as [experts][columns]. Otherwise NULL. */
    const uint32_t *column_order;
} cpumoe_matrix;

/* The function f inside an expert. With a gate matrix, an expert computes down(f(gate(x)) * up(x)).
 * Without one, it computes down(f(up(x))). */
typedef enum cpumoe_activation {
    CPUMOE_SILU = 0,
    CPUMOE_GELU = 1,
    CPUMOE_GELU_TANH = 2,
    CPUMOE_RELU = 3,
    CPUMOE_RELU_SQUARED = 4,
    CPUMOE_SWIGLU_OAI = 5, /* gpt-oss: gate * sigmoid(swiglu_alpha * gate) * (up + 1) */
    CPUMOE_SITU = 6        /* Kimi K3: gate * sigmoid(gate) * up, with `gate_cap` and `up_cap` */
} cpumoe_activation;

/* How the router's outputs, the logits, become the experts' scores. For a model that takes the top
 * k first and their softmax afterwards, use CPUMOE_SOFTMAX with `renormalize`. */
typedef enum cpumoe_scoring {
    CPUMOE_SOFTMAX = 0,
    CPUMOE_SIGMOID = 1,
    CPUMOE_SQRT_SOFTPLUS = 2,
    CPUMOE_SPARSEMIXER = 3 /* Phi-MoE: see `sparsemixer_epsilon` */
} cpumoe_scoring;

/* An RMS norm: x / sqrt(mean(x * x) + epsilon) * weight. An epsilon of zero means no norm. */
typedef struct cpumoe_norm {
    const float *weight; /* one for each value, or NULL */
    float epsilon;
    bool weight_first; /* the weight multiplies x before the norm, rather than after it */
    bool per_expert;   /* for expert_norm: `weight` has a row for each held expert */
    bool reserved[2];  /* must be zero */
} cpumoe_norm;

/* One MoE layer. A router chooses `top_k` of the routed experts for each token, and their results
 * are added up, each times its weight. A shared expert, if there is one, serves every token.
 *
 * A plain layer sets `experts`, `gate`, `up`, `down`, `router` and `top_k`. Most other fields are
 * for particular models. [n] stands for an array of n values. */
typedef struct cpumoe_layer {
    size_t size;
    size_t experts; /* at most 65536 */

    /* The routed experts. `gate` may be NULL. If one tensor holds gate and up, point both at their
     * parts of it. */
    const cpumoe_matrix *gate, *up, *down;
    cpumoe_activation activation;
    float clamp; /* if positive, limits f's argument to at most this, and up(x) to +-this */

    /* The shared expert, if any. `shared_router` is optional and has one row: the expert's result
     * is then multiplied by sigmoid(shared_router(x)). `shared_clamp` is as `clamp`. */
    const cpumoe_matrix *shared_gate, *shared_up, *shared_down, *shared_router;
    float shared_clamp;

    /* The router: a matrix with a row for each expert, in any format but transposed floats. With
     * `router` NULL, every batch must bring its own routes.
     *
     * With `groups` above 1, the experts are divided into that many equal expert groups. A group
     * ranks by the sum of its two best scores, and only the best `top_groups` are chosen from. */
    cpumoe_scoring scoring;
    const cpumoe_matrix *router;
    size_t top_k;
    const float *selection_bias; /* [experts], or NULL: added to scores, for the choice alone */
    size_t groups, top_groups;
    float route_scale; /* multiplies each weight, after `renormalize`. Zero means 1 */
    bool renormalize;  /* make the chosen scores sum to 1 */

    bool weight_inputs; /* Llama 4: a route's weight multiplies the expert's input, not output */
    bool read_ahead;    /* for mapped weights that may be on disk: have the chosen experts read */
    bool interleaved;   /* gpt-oss: `gate` is NULL, and its rows are the even rows of `up` */

    /* For a layer whose experts are shared out among processes (expert parallelism). The routed
     * matrices then hold only `held_experts` experts, from `first_expert` on, and routes to the
     * others are skipped. A `held_experts` of zero means all from there to the last. */
    size_t first_expert, held_experts;

    /* A cap c turns x into c * tanh(x / c). Zero means no cap. */
    float gate_cap, up_cap; /* of CPUMOE_SITU. The sigmoid gets the gate without its cap */
    float logit_cap;        /* of the router's logits */

    float swiglu_alpha; /* of CPUMOE_SWIGLU_OAI. Default: 1.702 */

    /* CPUMOE_SPARSEMIXER scores each chosen expert by a softmax over its own logit and those just
     * below it. "Just below" is a relative distance of at most twice this epsilon. */
    float sparsemixer_epsilon;

    bool clamp_after;    /* both clamps limit f's result, rather than its argument */
    bool bias_on_logits; /* the selection bias is added to logits, rather than to scores */
    bool group_by_best;  /* DeepSeek-V2: an expert group ranks by its best score alone */
    bool reserved[1];    /* must be zero */

    /* Gemma 4: [experts], or NULL. Each multiplies its expert's weight, after `route_scale`. */
    const float *route_scales;

    /* LongCat: this many of `experts`, the last ones, have no matrices and return their input. */
    size_t identity_experts;

    /* Some models put norms around their experts, and some have latent experts, which work on a
     * narrower projection of the token. This is the whole layer, from which any projection or norm
     * that isn't set drops out:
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

/* The tokens of one call: a row of `input` and a row of `output` for each. Every array must be
 * aligned for the type of its elements. */
typedef struct cpumoe_batch {
    size_t size;
    size_t tokens; /* may be zero */
    const void *input;
    size_t input_stride;
    void *output;
    size_t output_stride;
    cpumoe_format input_format, output_format; /* F32, F16 or BF16 */

    /* The caller's own routes, in place of the router's: `ids` and `weights` are [tokens][slots].
     * An id may repeat, and -1 skips its slot. The weights are used as they are. */
    size_t slots; /* at most 65536. Default: the layer's top_k */
    const int32_t *ids;
    size_t ids_stride;
    const float *weights;
    size_t weights_stride;

    /* Makes cpumoe_forward return each expert's own result, rather than their sum. It needs `ids`.
     * Output row (token * slots + slot) gets that slot's result, or zeros if it is skipped.
     * `weights` are not read, the shared expert is left out, and the output must not overlap the
     * input. */
    bool output_per_slot;
    bool reserved[7]; /* must be zero */
} cpumoe_batch;

/* Computes the whole layer, from input [tokens][hidden] to output [tokens][hidden], which may be
 * the same array. The layer's router runs unless the batch has `ids` and `weights`. If a token has
 * an infinity or a NaN, in its input or in that of a later matrix, all of its output is NaN. */
CPUMOE_API cpumoe_status cpumoe_forward(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                        const cpumoe_batch *batch, cpumoe_error *error);

/* Checks the arguments, starts cpumoe_forward on another thread, and returns. The descriptors are
 * copied; weights and arrays must stay as they are until cpumoe_wait, which must be the
 * workspace's next call. Errors: also CPUMOE_SYSTEM_ERROR if that thread can't start. */
CPUMOE_API cpumoe_status cpumoe_submit(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                       const cpumoe_batch *batch, cpumoe_error *error);

/* Returns the status of the submitted call once it is done, or CPUMOE_OK if there is none. */
CPUMOE_API cpumoe_status cpumoe_wait(cpumoe_workspace *workspace, cpumoe_error *error);

/* Runs the router alone, and writes `ids` and `weights`, [tokens][top_k], best first. Only the
 * batch's input and the layer's `experts` and router fields are read. */
CPUMOE_API cpumoe_status cpumoe_route(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                      const cpumoe_batch *batch, int32_t *ids, float *weights,
                                      cpumoe_error *error);

/* Multiplies by one matrix of the experts that the batch's `ids` choose, as ggml's MUL_MAT_ID does.
 * Output row (token * slots + slot) is the matrix of that slot's expert times an input row, or
 * zeros for id -1. The input has a row for each token or, with `input_per_slot`, for each slot.
 * Input and output must not overlap. The batch's `weights` are not read. */
CPUMOE_API cpumoe_status cpumoe_expert_product(cpumoe_workspace *workspace,
                                               const cpumoe_matrix *matrix, size_t experts,
                                               const cpumoe_batch *batch, bool input_per_slot,
                                               cpumoe_error *error);

/* A plain linear layer, from input [tokens][columns] to output [tokens][rows]. They must not
 * overlap. */
CPUMOE_API cpumoe_status cpumoe_linear(cpumoe_workspace *workspace, const cpumoe_matrix *matrix,
                                       const cpumoe_batch *batch, cpumoe_error *error);

/* Computes up to 8 linear layers that have the same input, such as attention's projections. That
 * input is converted for the kernels only once. The batches must agree in `tokens`, `input`,
 * `input_stride` and `input_format`. */
CPUMOE_API cpumoe_status cpumoe_linears(cpumoe_workspace *workspace, size_t count,
                                        const cpumoe_matrix *const *matrices,
                                        const cpumoe_batch *const *batches, cpumoe_error *error);

/* Tells a host whether to give this matrix to cpumoe_linear rather than to its own BLAS. The answer
 * is yes for quantized weights, and for floats of up to the context's `linear_limit` bytes. It is
 * no for a matrix that cpumoe_linear would refuse. `tokens` may be zero if unknown. If `reason` is
 * not NULL, it gets the reason in words. */
CPUMOE_API bool cpumoe_linear_preferred(const cpumoe_context *context, const cpumoe_matrix *matrix,
                                        size_t tokens, const char **reason);

/* Quantizes `count` values, a multiple of 256, to ggml's Q8_K, byte for byte as its reference
 * does. A block takes 292 bytes: a float scale, 256 int8 codes, and an int16 sum of each 16. */
CPUMOE_API cpumoe_status cpumoe_quantize_q8_k(const cpumoe_context *context, const float *values,
                                              size_t count, void *blocks, cpumoe_error *error);

/* ---- This machine's limits --------------------------------------------------------------- */

/* The speeds that bound any kernel: that of reading memory, and that of multiplying. */
typedef enum cpumoe_limit {
    CPUMOE_LIMIT_READ = 0, /* bytes a second, from `memory` */
    CPUMOE_LIMIT_INT8 = 1, /* operations a second, a multiply-add being two */
    CPUMOE_LIMIT_F32 = 2,
    CPUMOE_LIMIT_BF16 = 3 /* the same as F32 on rungs without bf16 instructions */
} cpumoe_limit;

/* Measures one limit, once, on the context's rung and threads.
 *
 * CPUMOE_LIMIT_READ is the best of several loops, each of which reads its own part of `memory`.
 * That must be at least 1 MiB, and in no cache. The other limits ignore `memory`, and take a few
 * milliseconds. */
CPUMOE_API cpumoe_status cpumoe_measure(cpumoe_workspace *workspace, cpumoe_limit limit,
                                        const void *memory, size_t bytes, double *per_second,
                                        cpumoe_error *error);

#ifdef __cplusplus
}
#endif

#endif
