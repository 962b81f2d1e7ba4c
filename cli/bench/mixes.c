/* The mixes follow llama.cpp's quantizer, without its exceptions for single architectures. */
#include "cli/bench/mixes.h"

#include "cli/tool.h"
#include "format/planes.h"

#include <strings.h>

#define MIX(name, base, down, value, favoured, attention_output, output)             \
    {                                                                                \
        name, CPUMOE_##base, CPUMOE_##base, CPUMOE_##down, CPUMOE_##value, favoured, \
            CPUMOE_##attention_output, CPUMOE_##output                               \
    }
#define MXFP4_MOE(name)                                                                      \
    {                                                                                        \
        name, CPUMOE_MXFP4, CPUMOE_Q8_0, CPUMOE_MXFP4, CPUMOE_Q8_0, ALL_LAYERS, CPUMOE_Q8_0, \
            CPUMOE_Q8_0                                                                      \
    }

static const mix mixes[] = {
    MIX("Q2_K", Q2_K, Q3_K, Q4_K, ALL_LAYERS, Q3_K, Q6_K),
    MIX("Q2_K_S", Q2_K, Q4_K, Q4_K, EIGHTH_OF_LAYERS, Q2_K, Q6_K),
    MIX("Q3_K_S", Q3_K, Q3_K, Q3_K, ALL_LAYERS, Q3_K, Q6_K),
    MIX("Q3_K_M", Q3_K, Q4_K, Q4_K, ALL_LAYERS, Q4_K, Q6_K),
    MIX("Q3_K_L", Q3_K, Q5_K, Q5_K, ALL_LAYERS, Q5_K, Q6_K),
    MIX("Q4_K_S", Q4_K, Q5_K, Q5_K, EIGHTH_OF_LAYERS, Q4_K, Q6_K),
    MIX("Q4_K_M", Q4_K, Q6_K, Q6_K, HALF_OF_LAYERS, Q4_K, Q6_K),
    MIX("Q5_K_S", Q5_K, Q5_K, Q5_K, ALL_LAYERS, Q5_K, Q6_K),
    MIX("Q5_K_M", Q5_K, Q6_K, Q6_K, HALF_OF_LAYERS, Q5_K, Q6_K),
    MIX("IQ2_M", IQ2_S, IQ3_S, Q4_K, EIGHTH_OF_LAYERS, IQ3_S, Q5_K),
    MIX("IQ3_XS", IQ3_XXS, IQ3_S, Q4_K, ALL_LAYERS, IQ3_S, Q6_K),
    MIX("IQ3_M", IQ3_S, Q4_K, Q4_K, EIGHTH_OF_LAYERS, Q4_K, Q6_K),
    MXFP4_MOE("MXFP4"),
    MXFP4_MOE("MXFP4_MOE"),
};

mix plain_mix(cpumoe_format format)
{
    const cpumoe_format output = is_float_format(format) || format == CPUMOE_Q8_0 ? format
                                 : is_planar(format)                              ? CPUMOE_BF16
                                                                                  : CPUMOE_Q6_K;
    return (mix){format_name(format), format, format, format, format, ALL_LAYERS, format, output};
}

static const cpumoe_format_info *format_named(const char *name)
{
    size_t i = 0;

    while (cpumoe_format_at(i) && strcasecmp(cpumoe_format_at(i)->name, name) != 0)
        i++;
    return cpumoe_format_at(i);
}

_Noreturn static void refuse_name(const char *name, bool with_mixes)
{
    char known[800] = "";

    for (size_t i = 0; cpumoe_format_at(i); i++)
        append(known, sizeof known, " %s", cpumoe_format_at(i)->name);
    for (size_t i = 0; with_mixes && i < COUNT_OF(mixes); i++)
        if (!format_named(mixes[i].name))
            append(known, sizeof known, " %s", mixes[i].name);
    fail_usage("unknown dtype \"%s\"; expected one of:%s", name, known);
}

cpumoe_format find_format(const char *name)
{
    if (!format_named(name))
        refuse_name(name, false);
    return format_named(name)->format;
}

mix find_mix(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        if (strcasecmp(mixes[i].name, name) == 0)
            return mixes[i];
    if (!format_named(name))
        refuse_name(name, true);
    return plain_mix(find_format(name));
}

mix find_dtype(const char *name)
{
    return format_named(name) ? plain_mix(find_format(name)) : find_mix(name);
}

/* Half of the layers are the first eighth, the last eighth, and every third one between. */
static bool is_favoured(layer_share share, size_t index, size_t layers)
{
    return share == ALL_LAYERS || index < layers / 8 ||
           (share == HALF_OF_LAYERS && (index >= 7 * layers / 8 || (index - layers / 8) % 3 == 2));
}

cpumoe_format format_in_mix(const mix *of, matrix_role role, bool routed, size_t index,
                            size_t layers)
{
    const cpumoe_format usual = routed ? of->experts : of->dense;
    const bool favoured = usual == of->experts && is_favoured(of->favoured, index, layers);

    switch (role) {
    case ROLE_DOWN: return favoured ? of->down : usual;
    case ROLE_VALUE: return favoured ? of->value : usual;
    case ROLE_ATTENTION_OUTPUT: return of->attention_output;
    case ROLE_OUTPUT: return of->output;
    case ROLE_ROUTER: return CPUMOE_F32;
    default: return usual;
    }
}

cpumoe_format format_for_rows(cpumoe_format wanted, size_t columns)
{
    if (columns % cpumoe_format_describe(wanted)->block_weights == 0)
        return wanted;
    if (columns % 32)
        return CPUMOE_F16;
    switch (wanted) {
    case CPUMOE_Q4_K: return CPUMOE_Q5_0;
    case CPUMOE_Q5_K: return CPUMOE_Q5_1;
    case CPUMOE_Q6_K: return CPUMOE_Q8_0;
    case CPUMOE_Q2_0:
    case CPUMOE_Q2_K:
    case CPUMOE_Q3_K:
    case CPUMOE_TQ1_0:
    case CPUMOE_TQ2_0: return CPUMOE_Q4_0;
    default: return CPUMOE_IQ4_NL;
    }
}
