/* Which of the quantizations that a config.json can name we read. */
#include "model/checkpoint.h"

#include "base/error.h"

static cpumoe_status refuse(const char *method, const char *key, json value, cpumoe_error *error)
{
    return FAIL(
        error, CPUMOE_UNSUPPORTED,
        "the quantization %s%s%s %.*s is not supported; cpumoe reads mxfp4, NVFP4, 4-bit gptq, "
        "symmetric int4 of compressed-tensors, and fp8",
        method, *method ? " with " : "", key, TEXT_ARGUMENTS(cm_json_spelling(value)));
}

static cpumoe_status expect_one_of(json settings, const char *method, const char *key,
                                   const char *first, const char *second, cpumoe_error *error)
{
    const json value = cm_json_member(settings, key);
    const text spelled = cm_json_spelling(value);

    if (!value.start || cm_text_is(spelled, first) || (second && cm_text_is(spelled, second)))
        return CPUMOE_OK;
    return refuse(method, key, value, error);
}

/* Groups are worked out from the tensors' shapes, which is sound only for powers of two. */
static cpumoe_status check_groups(json settings, const char *method, const char *key,
                                  cpumoe_error *error)
{
    const json given = cm_json_member(settings, key);
    json rest = given, unused, value = given;
    size_t side;

    for (bool more = !json_begins(given, '[') || cm_json_next(&rest, &unused, &value); more;
         more = cm_json_next(&rest, &unused, &value))
        if (cm_json_size(value, &side) && side & (side - 1))
            return refuse(method, key, given, error);
    return CPUMOE_OK;
}

static cpumoe_status read_gptq(json settings, quantization *found, cpumoe_error *error)
{
    TRY(expect_one_of(settings, "gptq", "bits", "4", NULL, error));
    TRY(expect_one_of(settings, "gptq", "checkpoint_format", "gptq", "gptq_v2", error));
    TRY(expect_one_of(settings, "gptq", "format", "gptq", "gptq_v2", error));
    TRY(expect_one_of(settings, "gptq", "is_marlin_format", "false", NULL, error));
    found->zeros_less_one = !cm_json_is(cm_json_member(settings, "checkpoint_format"), "gptq_v2") &&
                            !cm_json_is(cm_json_member(settings, "format"), "gptq_v2");
    found->desc_act = json_begins(cm_json_member(settings, "desc_act"), 't');
    return check_groups(settings, "gptq", "group_size", error);
}

static const char compressed[] = "compressed-tensors";

static cpumoe_status check_scheme(json weights, cpumoe_error *error)
{
    const bool floats = cm_json_is(cm_json_member(weights, "type"), "float");

    TRY(expect_one_of(weights, compressed, "type", "int", "float", error));
    TRY(expect_one_of(weights, compressed, "num_bits", "4", floats ? "8" : NULL, error));
    return expect_one_of(weights, compressed, "symmetric", "true", NULL, error);
}

/* One scheme that we read is enough, as the others may be for attention. */
static cpumoe_status read_compressed_tensors(json settings, quantization *found,
                                             cpumoe_error *error)
{
    static const char *const formats[] = {"pack-quantized",
                                          "nvfp4-pack-quantized",
                                          "mxfp4-pack-quantized",
                                          "float-quantized",
                                          "naive-quantized",
                                          "mixed-precision",
                                          "dense"};
    const json format = cm_json_member(settings, "format");
    const json transforms =
        cm_json_member(cm_json_member(settings, "transform_config"), "config_groups");
    json groups = cm_json_member(settings, "config_groups"), name, group;
    bool known = !format.start, readable = false, any = false;

    for (size_t i = 0; i < COUNT_OF(formats); i++)
        known |= cm_json_is(format, formats[i]);
    if (!known)
        return refuse(compressed, "format", format, error);
    if (cm_json_next(&(json){transforms.start, transforms.length}, &name, &group))
        return refuse(compressed, "the transform", name, error);
    TRY(expect_one_of(cm_json_member(settings, "sparsity_config"), compressed, "format", "dense",
                      NULL, error));
    for (; cm_json_next(&groups, &name, &group); any = true) {
        const json weights = cm_json_member(group, "weights");

        TRY(check_groups(weights, compressed, "group_size", error));
        TRY(check_groups(weights, compressed, "block_structure", error));
        readable |= check_scheme(weights, error) == CPUMOE_OK;
        found->has_zero_points |= json_begins(cm_json_member(weights, "symmetric"), 'f');
    }
    return readable || !any ? CPUMOE_OK : CPUMOE_UNSUPPORTED;
}

cpumoe_status cm_read_quantization(json settings, quantization *found, cpumoe_error *error)
{
    const json method = cm_json_member(settings, "quant_method");

    *found = (quantization){.zeros_less_one = true};
    if (!settings.start || cm_json_is(method, "mxfp4"))
        return CPUMOE_OK;
    /* The settings that ModelOpt and AutoGPTQ keep in files of their own name no method. */
    if (cm_json_is(method, "modelopt") ||
        (!method.start && cm_json_member(settings, "quant_algo").start))
        return expect_one_of(settings, "modelopt", "quant_algo", "NVFP4", "FP8", error);
    if (cm_json_is(method, "gptq") || (!method.start && cm_json_member(settings, "bits").start))
        return read_gptq(settings, found, error);
    if (cm_json_is(method, compressed))
        return read_compressed_tensors(settings, found, error);
    if (!cm_json_is(method, "fp8"))
        return refuse("", "method", method, error);
    TRY(expect_one_of(settings, "fp8", "fmt", "e4m3", NULL, error));
    return check_groups(settings, "fp8", "weight_block_size", error);
}
