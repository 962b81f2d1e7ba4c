/* The names and types that each quantizer gives to a module's codes, scales and zeros. */
#include "model/module_format.h"

#include "base/error.h"

#include <string.h>

static const tensor *find_codes(const cpumoe_model *model, const char *name, const char **ending)
{
    static const char *const endings[] = {"_blocks", ".weight_packed", ".qweight", ".weight", ""};
    const tensor *found = NULL;

    for (size_t i = 0; !found && i < COUNT_OF(endings); i++)
        found = cm_find_tensor(model, "%s%s", name, *ending = endings[i]);
    return found;
}

bool cm_has_module(const cpumoe_model *model, const char *name)
{
    const char *ending;
    return find_codes(model, name, &ending) != NULL;
}

static const tensor *find_scales(const module *in)
{
    static const char *const names[] = {"weight_scale_inv", "weight_scale", "scales", "scale_inv",
                                        "scale"};
    const tensor *found = NULL;

    for (size_t i = 0; !found && i < COUNT_OF(names); i++)
        found = module_tensor(in, names[i]);
    return found;
}

/* Refuses a module with a tensor that changes its result, and that we don't compute with. */
static cpumoe_status refuse_extra_tensors(const module *in, cpumoe_error *error)
{
    static const char *const names[] = {"weight_g_idx",    "pre_quant_scale",
                                        "svdquant_lora_a", "hadamard_matrix",
                                        "lora_A.weight",   "w_bf16_to_fp8_scale"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const tensor *extra = module_tensor(in, names[i]);

        if (extra)
            return FAIL(error, CPUMOE_UNSUPPORTED,
                        "a quantization with tensors such as %.*s is not supported",
                        TEXT_ARGUMENTS(extra->name));
    }
    return CPUMOE_OK;
}

static bool holds_exponents(const tensor *found)
{
    return found->type == TYPE_U8 || found->type == TYPE_E8M0;
}

static bool holds_e4m3(const tensor *found)
{
    return found->type == TYPE_E4M3;
}

static bool says_awq(const quantization *settings)
{
    return settings->awq;
}

/* How a module of each planar format looks. The first row that fits counts. Some formats look like
 * one of these, and are told from it later: by the width of their codes, by having zeros, or by
 * the shape of their scales. */
static const struct {
    cpumoe_format format;
    uint32_t codes;                     /* the type of the codes' tensor */
    bool (*scales)(const tensor *);     /* a test of the scales' tensor */
    const char *ending;                 /* of the codes' name, if that matters */
    bool (*when)(const quantization *); /* a test of the settings, if they matter */
} looks[] = {
    {CPUMOE_FP8, TYPE_E4M3, .scales = holds_floats},
    {CPUMOE_FP8, TYPE_E4M3, .scales = holds_exponents},
    {CPUMOE_MXFP4_PLANAR, TYPE_U8, .scales = holds_exponents},
    {CPUMOE_MXFP4_PLANAR, TYPE_I8, .scales = holds_exponents},
    {CPUMOE_NVFP4_PLANAR, TYPE_U8, .scales = holds_e4m3},
    {CPUMOE_INT8, TYPE_I8, .scales = holds_floats, .when = has_integers},
    {CPUMOE_INT4, TYPE_I32, .scales = holds_floats, .ending = ".weight_packed"},
    {CPUMOE_AWQ, TYPE_I32, .scales = holds_floats, .ending = ".qweight", .when = says_awq},
    {CPUMOE_GPTQ, TYPE_I32, .scales = holds_floats, .ending = ".qweight"},
};

static bool find_by_looks(const module *in, const stored_matrix *stored, cpumoe_format *format)
{
    for (size_t i = 0; i < COUNT_OF(looks); i++) {
        if (looks[i].codes == stored->codes->type && looks[i].scales(stored->scales) &&
            (!looks[i].ending || strcmp(looks[i].ending, stored->ending) == 0) &&
            (!looks[i].when || looks[i].when(&in->from->quantized))) {
            *format = looks[i].format;
            return true;
        }
    }
    return false;
}

/* Whether unpacked zero points are all 0. Old versions of compressed-tensors write such a tensor
 * for a symmetric module. */
static bool says_nothing(const tensor *zeros)
{
    if (zeros->type == TYPE_I32)
        return false;
    for (size_t i = 0; i < cm_value_count(zeros) * cm_type_bytes(zeros->type); i++)
        if (zeros->data[i])
            return false;
    return cm_type_bytes(zeros->type) != 0;
}

/* Finds the module's zeros, if it has any that count. In a wholly symmetric checkpoint they don't:
 * other readers never look at them, so writers leave anything there. */
static cpumoe_status find_zeros(const module *in, stored_matrix *stored, cpumoe_error *error)
{
    const quantization *settings = &in->from->quantized;
    const char *name = is_always_transposed(in->matrix.format) ? "qzeros" : "weight_zero_point";
    const tensor *zeros = settings->asymmetric ? module_tensor(in, name) : NULL;

    if (!zeros && !settings->symmetric && stored->codes->type != TYPE_U8 &&
        stored->codes->type != TYPE_E4M3)
        return FAIL(error, CPUMOE_BAD_FILE, "the tensor %s%c%s is missing", in->name, in->separator,
                    name);
    if (zeros)
        TRY(cm_expect_present(zeros, error));
    if (!zeros || (settings->symmetric && says_nothing(zeros)))
        return CPUMOE_OK;

    const cpumoe_format format = in->matrix.format;
    const bool packed = zeros->type == TYPE_I32 && stored->codes->type == TYPE_I32;
    if (!packed && !(zeros->type == TYPE_I8 && (format == CPUMOE_INT4 || format == CPUMOE_INT8)))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s is %s, which cpumoe doesn't read beside %s",
                    TEXT_ARGUMENTS(zeros->name), cm_type_name(zeros->type),
                    cpumoe_format_describe(format)->name);
    stored->zeros = zeros;
    return CPUMOE_OK;
}

cpumoe_status cm_find_module_format(module *in, stored_matrix *stored, cpumoe_error *error)
{
    cpumoe_format *format = &in->matrix.format;
    size_t bits = 4;

    stored->codes = find_codes(in->from->model, in->name, &stored->ending);
    if (!stored->codes)
        return FAIL(error, CPUMOE_BAD_FILE, "the weights of %s are missing", in->name);
    TRY(cm_expect_present(stored->codes, error));
    in->separator = stored->ending[0] == '.' ? '.' : '_';
    *format = (cpumoe_format)stored->codes->type;
    if (holds_floats(stored->codes))
        return CPUMOE_OK;

    stored->scales = find_scales(in);
    if (stored->scales)
        TRY(cm_expect_present(stored->scales, error));
    if (!stored->scales || !find_by_looks(in, stored, format))
        return FAIL(
            error, CPUMOE_UNSUPPORTED,
            "%.*s is %s, and its scales are missing or of a quantization that cpumoe doesn't read",
            TEXT_ARGUMENTS(stored->codes->name), cm_type_name(stored->codes->type));
    TRY(refuse_extra_tensors(in, error));
    TRY(find_zeros(in, stored, error));
    if (*format == CPUMOE_GPTQ || *format == CPUMOE_INT4)
        TRY(cm_find_code_width(in, stored->codes, stored->scales, &bits, error));
    if (bits == 8)
        *format = *format == CPUMOE_GPTQ ? CPUMOE_GPTQ8 : CPUMOE_UINT8;
    else if (*format == CPUMOE_INT4 && stored->zeros)
        *format = CPUMOE_UINT4;
    return CPUMOE_OK;
}
