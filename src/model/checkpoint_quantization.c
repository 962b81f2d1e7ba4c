/* Reads a quantization's settings. It refuses those that we can't compute, and notes what they say
 * that the tensors don't.
 *
 * A configuration can give some modules settings of their own, and picks those modules by regular
 * expressions. We don't match the expressions. We note all the settings that occur, and each
 * module's tensors then show which it has. */
#include "model/checkpoint.h"

#include "base/error.h"

/* What is assumed if there are no settings: whatever the tensors show is accepted. */
static const quantization unstated = {
    .group_sizes[4] = WHOLE_ROWS, .symmetric = true, .asymmetric = true, .zeros_less_one = true};

/* The settings of all modules, or of some. */
typedef struct {
    const char *method;
    json settings;
    json usual; /* for the keys that `settings` lacks */
} scope;

static json setting(scope in, const char *key)
{
    const json own = cm_json_member(in.settings, key);
    return own.start ? own : cm_json_member(in.usual, key);
}

static cpumoe_status refuse(scope in, text key, json value, cpumoe_error *error)
{
    return FAIL(error, CPUMOE_UNSUPPORTED, "the quantization %s with %.*s %.*s is not supported",
                in.method, TEXT_ARGUMENTS(key), TEXT_ARGUMENTS(cm_json_spelling(value)));
}

/* Refuses a value that is not in the word list `choices`. The key may be absent. */
static cpumoe_status expect_one_of(scope in, const char *key, const char *choices,
                                   cpumoe_error *error)
{
    const json value = setting(in, key);

    if (!value.start || cm_has_word(choices, cm_json_spelling(value)))
        return CPUMOE_OK;
    (void)refuse(in, text_of(key), value, error);
    return FAIL(error, CPUMOE_UNSUPPORTED, "%s; expected one of: %s", error->message, choices);
}

/* ---- Operations besides the product, which any method may have ---- */

static bool is_container(json value)
{
    return json_begins(value, '{') || json_begins(value, '[');
}

/* Whether a value turns a feature on. Writers often keep the key of a feature that is off, with an
 * empty or false value. */
static bool is_switched_on(json value)
{
    json key, member;

    if (!is_container(value))
        return value.start && cm_json_spelling(value).length &&
               !cm_has_word("null false 0 none None", cm_json_spelling(value));
    while (cm_json_next(&value, &key, &member))
        if (is_switched_on(member))
            return true;
    return false;
}

/* Whether a key, such as "rotation_config" or "lora_rank", has one of these words in it. A key with
 * a dot is the name of a module, and doesn't count. */
static bool names_an_extra_operation(text key)
{
    static const char operations[] = "rotation rotations rotate rotated hadamard spinquant quarot "
                                     "transform transforms adapter lora svd svdquant";

    for (size_t start = 0, end = 0; !text_has(key, ".") && start < key.length; start = ++end) {
        while (end < key.length && key.start[end] != '_')
            end++;
        if (cm_has_word(operations, (text){key.start + start, end - start}))
            return true;
    }
    return false;
}

/* Looks for such keys at any depth. It skips GPTQModel's "meta", which only records how the weights
 * were found. */
static cpumoe_status refuse_extra_operations(scope in, json value, cpumoe_error *error)
{
    json key, member;

    for (json rest = value; is_container(value) && cm_json_next(&rest, &key, &member);) {
        if (key.start && names_an_extra_operation(cm_json_spelling(key)) && is_switched_on(member))
            return refuse(in, cm_json_spelling(key), member, error);
        if (!cm_json_is(key, "meta"))
            TRY(refuse_extra_operations(in, member, error));
    }
    return CPUMOE_OK;
}

/* ---- Widths and scale groups ---- */

/* A scale group's size is worked out from the tensors' shapes, which is reliable only for powers of
 * two. So any other size is refused here. The key has one side of a scale group, or a list of
 * both. */
static cpumoe_status check_scale_groups(scope in, const char *key, cpumoe_error *error)
{
    const json given = setting(in, key);
    json rest = given, unused, value = given;
    size_t side;

    for (bool more = !json_begins(given, '[') || cm_json_next(&rest, &unused, &value); more;
         more = json_begins(given, '[') && cm_json_next(&rest, &unused, &value))
        if (cm_json_size(value, &side) && side & (side - 1))
            return refuse(in, text_of(key), given, error);
    return CPUMOE_OK;
}

/* Notes that some modules have integer codes, of the width under `bits_key`, or else of `bits`. */
static cpumoe_status note_integers(scope in, const char *bits_key, size_t bits, quantization *found,
                                   cpumoe_error *error)
{
    const json size = setting(in, "group_size");
    size_t columns = 0;

    TRY(check_scale_groups(in, "group_size", error));
    if (setting(in, bits_key).start && !cm_json_size(setting(in, bits_key), &bits))
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the quantization's %s is %.*s; expected a whole number", bits_key,
                    TEXT_ARGUMENTS(setting(in, bits_key)));
    if (bits <= WIDEST_CODE)
        found->group_sizes[bits] |= cm_json_size(size, &columns) && columns ? columns : WHOLE_ROWS;
    return CPUMOE_OK;
}

/* Fails unless some modules have a width that we read. The other widths may be attention's. */
static cpumoe_status expect_a_width(scope in, const char *key, const quantization *found,
                                    cpumoe_error *error)
{
    return has_integers(found) ? CPUMOE_OK : expect_one_of(in, key, "4 8", error);
}

/* ---- GPTQ, AWQ and AutoRound, whose tensors have the same names ---- */

static cpumoe_status note_gptq_scope(scope in, quantization *found, cpumoe_error *error)
{
    found->symmetric |= !json_begins(setting(in, "sym"), 'f');
    found->asymmetric |= !json_begins(setting(in, "sym"), 't');
    found->desc_act |= json_begins(setting(in, "desc_act"), 't');
    return note_integers(in, "bits", 4, found, error);
}

/* GPTQModel and AutoRound each have a key for the modules with settings of their own. */
static cpumoe_status note_gptq_scopes(scope all, quantization *found, cpumoe_error *error)
{
    static const char *const keys[] = {"dynamic", "extra_config"};
    json name, own;

    TRY(note_gptq_scope(all, found, error));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        for (json rest = setting(all, keys[i]);
             json_begins(setting(all, keys[i]), '{') && cm_json_next(&rest, &name, &own);)
            TRY(note_gptq_scope((scope){all.method, own, all.settings}, found, error));
    }
    TRY(expect_one_of(all, "pack_dtype", "int32 torch.int32", error));
    return expect_a_width(all, "bits", found, error);
}

/* GPTQ's version 1 stores each zero less one, so a zero of 0 wraps round. GPTQModel and AutoRound
 * subtract from the whole word, so that such a zero borrows from its neighbour. Other writers
 * subtract from each zero alone. */
static bool writer_borrows(scope in)
{
    return text_has(cm_json_member(setting(in, "meta"), "quantizer"), "gptqmodel") ||
           setting(in, "autoround_version").start ||
           cm_json_is(setting(in, "provider"), "auto-round");
}

static cpumoe_status read_gptq(scope in, quantization *found, cpumoe_error *error)
{
    TRY(expect_one_of(in, "checkpoint_format", "gptq gptq_v2", error));
    TRY(expect_one_of(in, "format", "gptq gptq_v2", error));
    TRY(expect_one_of(in, "is_marlin_format", "false", error));
    found->zeros_less_one = !cm_json_is(setting(in, "checkpoint_format"), "gptq_v2") &&
                            !cm_json_is(setting(in, "format"), "gptq_v2");
    found->zeros_borrow = found->zeros_less_one && writer_borrows(in);
    return note_gptq_scopes(in, found, error);
}

/* AWQ's stored zeros are always used, because GPTQModel has written "sym": true beside real
 * ones. */
static cpumoe_status read_awq(scope in, quantization *found, cpumoe_error *error)
{
    TRY(expect_one_of(in, "version", "gemm GEMM", error));
    TRY(expect_one_of(in, "format", "gemm GEMM", error));
    TRY(expect_one_of(in, "checkpoint_format", "gemm GEMM", error));
    TRY(expect_one_of(in, "w_bit", "4", error));
    TRY(expect_one_of(in, "bits", "4", error));
    TRY(check_scale_groups(in, "q_group_size", error));
    if (cm_json_is(setting(in, "backend"), "llm-awq"))
        return refuse(in, text_of("backend"), setting(in, "backend"), error);
    TRY(note_gptq_scopes(in, found, error));
    found->awq = found->asymmetric = true;
    found->symmetric = json_begins(setting(in, "zero_point"), 'f');
    return CPUMOE_OK;
}

/* AutoRound can write the layouts of other methods. Its own is that of GPTQ's version 2. */
static cpumoe_status read_auto_round(scope in, quantization *found, cpumoe_error *error)
{
    /* Early versions call this key "backend", and put a GPU kernel's name after the layout's. */
    const char *key = setting(in, "packing_format").start ? "packing_format" : "backend";
    const json packing = setting(in, key);

    TRY(expect_one_of(in, key,
                      "auto_round auto_round:gptqmodel auto_round:exllamav2 auto_round:auto_gptq "
                      "auto_round:gptq auto_round:gptq:exllamav2 gptq:exllamav2 "
                      "auto_round:auto_awq auto_round:awq auto_round:llm_compressor "
                      "auto_round:fp8 auto_round:fp8_static",
                      error));
    TRY(expect_one_of(in, "data_type",
                      "int int_sym int_asym fp fp8 mx_fp mx_fp4 mx_fp8 mx_fp_rceil nv_fp nv_fp4",
                      error));
    found->awq = text_has(packing, "awq");
    found->zeros_less_one = found->zeros_borrow =
        text_has(packing, "gptq") && !text_has(packing, "gptqmodel");
    return note_gptq_scopes(in, found, error);
}

/* ---- compressed-tensors ---- */

static const char compressed_formats[] =
    "pack-quantized int-quantized float-quantized naive-quantized nvfp4-pack-quantized "
    "mxfp4-pack-quantized mxfp8-quantized mixed-precision dense";

static cpumoe_status check_scheme(scope weights, cpumoe_error *error)
{
    const bool floats = cm_json_is(setting(weights, "type"), "float");

    TRY(expect_one_of(weights, "type", "int float", error));
    TRY(expect_one_of(weights, "num_bits", "4 8", error));
    return floats ? expect_one_of(weights, "symmetric", "true", error) : CPUMOE_OK;
}

static cpumoe_status note_scheme(scope weights, quantization *found, cpumoe_error *error)
{
    const bool asymmetric = json_begins(setting(weights, "symmetric"), 'f');

    found->symmetric |= !asymmetric;
    found->asymmetric |= asymmetric;
    TRY(check_scale_groups(weights, "block_structure", error));
    return cm_json_is(setting(weights, "type"), "float")
               ? check_scale_groups(weights, "group_size", error)
               : note_integers(weights, "num_bits", 8, found, error);
}

/* It is enough that we read one of its schemes, as the others may be attention's. */
static cpumoe_status read_compressed_tensors(scope in, quantization *found, cpumoe_error *error)
{
    json transforms = cm_json_member(setting(in, "transform_config"), "config_groups");
    json groups = setting(in, "config_groups"), name, group;
    bool readable = false, any = false;

    TRY(expect_one_of(in, "format", compressed_formats, error));
    if (cm_json_next(&transforms, &name, &group))
        return refuse(in, text_of("the transform"), name, error);
    if (is_switched_on(setting(in, "moe_sparsity_config")))
        return refuse(in, text_of("moe_sparsity_config"), setting(in, "moe_sparsity_config"),
                      error);
    TRY(expect_one_of((scope){in.method, setting(in, "sparsity_config"), {0}}, "format", "dense",
                      error));
    for (; cm_json_next(&groups, &name, &group); any = true) {
        const scope weights = {in.method, cm_json_member(group, "weights"), {0}};

        TRY(expect_one_of((scope){in.method, group, {0}}, "format", compressed_formats, error));
        TRY(note_scheme(weights, found, error));
        readable |= check_scheme(weights, error) == CPUMOE_OK;
    }
    if (!any)
        *found = unstated;
    return readable || !any ? CPUMOE_OK : CPUMOE_UNSUPPORTED;
}

/* ---- ModelOpt, and FP8 ---- */

#define MODELOPT_ALGORITHMS                                                                       \
    "NVFP4 W4A16_NVFP4 MXFP4 W4A16_MXFP4 W4A8_MXFP4_FP8 FP8 FP8_PER_CHANNEL_PER_TOKEN FP8_PB_WO " \
    "MXFP8 W8A16 W8A8_SQ_PER_CHANNEL"

static cpumoe_status read_modelopt(scope in, quantization *found, cpumoe_error *error)
{
    /* MIXED_PRECISION may also use these others, for attention. If an expert uses one, its tensors
     * show that, and it is refused then. */
    static const char in_a_mix[] =
        MODELOPT_ALGORITHMS " W4A16_AWQ W4A8_AWQ NVFP4_AWQ W4A8_NVFP4_FP8";
    json layers = setting(in, "quantized_layers"), name, own;

    TRY(expect_one_of(in, "quant_algo", MODELOPT_ALGORITHMS " MIXED_PRECISION", error));
    TRY(check_scale_groups(in, "group_size", error));
    while (cm_json_next(&layers, &name, &own)) {
        TRY(expect_one_of((scope){in.method, own, {0}}, "quant_algo", in_a_mix, error));
        TRY(check_scale_groups((scope){in.method, own, {0}}, "group_size", error));
    }
    found->group_sizes[8] = WHOLE_ROWS;
    found->symmetric = true;
    return CPUMOE_OK;
}

static cpumoe_status read_fp8(scope in, quantization *found, cpumoe_error *error)
{
    const json semantics = setting(in, "weight_scale_semantics");

    /* GPTQModel's FP8 has the usual names, but divides by its scales. */
    if (semantics.start)
        return refuse(in, text_of("weight_scale_semantics"), semantics, error);
    TRY(expect_one_of(in, "fmt", "e4m3", error));
    found->symmetric = true;
    return check_scale_groups(in, "weight_block_size", error);
}

static const struct {
    const char *name;
    cpumoe_status (*read)(scope in, quantization *found, cpumoe_error *error);
} methods[] = {{"gptq", read_gptq},
               {"awq", read_awq},
               {"auto-round", read_auto_round},
               {"intel/auto-round", read_auto_round},
               {"compressed-tensors", read_compressed_tensors},
               {"modelopt", read_modelopt},
               {"fp8", read_fp8},
               {"fbgemm_fp8", read_fp8},
               {"mxfp8", read_fp8},
               {"mxfp4", read_fp8}};

/* The method's name. ModelOpt and AutoGPTQ keep their settings in files of their own, which don't
 * give it, so it is told from their keys. */
static text method_of(json settings)
{
    const json named = cm_json_member(settings, "quant_method");

    if (!named.start && cm_json_member(settings, "quant_algo").start)
        return text_of("modelopt");
    if (!named.start && cm_json_member(settings, "bits").start)
        return text_of("gptq");
    return cm_json_spelling(named);
}

cpumoe_status cm_read_quantization(json settings, quantization *found, cpumoe_error *error)
{
    const text method = method_of(settings);

    *found = settings.start ? (quantization){0} : unstated;
    if (!settings.start)
        return CPUMOE_OK;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        const scope all = {methods[i].name, settings, {0}};

        if (cm_text_is(method, all.method)) {
            TRY(methods[i].read(all, found, error));
            return refuse_extra_operations(all, settings, error);
        }
    }
    return FAIL(error, CPUMOE_UNSUPPORTED,
                "the quantization method %.*s is not supported; cpumoe reads gptq, awq, "
                "auto-round, compressed-tensors, modelopt, fp8, mxfp8 and mxfp4",
                TEXT_ARGUMENTS(method));
}
