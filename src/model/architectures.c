/* Looks an architecture up by name, and decides whether a model can be opened. */
#include "model/architectures.h"

#include "base/error.h"
#include "model/names.h"

const architecture *cm_find_architecture(const architecture *table, text name)
{
    while (table->names && !cm_has_word(table->names, name))
        table++;
    return table->names ? table : NULL;
}

/* Whether any tensor looks like a part of an MoE layer. This is generous, so that a model whose
 * experts have unfamiliar names is refused, and not taken for a dense one. */
static bool has_experts(const cpumoe_model *model)
{
    static const char *const signs[] = {"experts",     "moe.",         ".router.",
                                        "router_gate", "ffn_gate_inp", "switch_mlp"};

    for (size_t i = 0; i < model->tensor_count; i++) {
        const text name = model->tensors[i].name;

        if (cm_is_expert_name(name))
            return true;
        for (size_t sign = 0; sign < COUNT_OF(signs); sign++)
            if (text_has(name, signs[sign]))
                return true;
    }
    return false;
}

cpumoe_status cm_accept_architecture(cpumoe_model *model, const architecture *kind, text name,
                                     cpumoe_error *error)
{
    model->is_dense = !has_experts(model);
    if (kind && kind->refusal && !model->is_dense)
        return FAIL(error, CPUMOE_UNSUPPORTED, "the architecture \"%.*s\" is not supported: %s",
                    TEXT_ARGUMENTS(name), kind->refusal);
    if (!kind && !model->is_dense)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "unknown architecture \"%.*s\"; docs/models.md lists those that cpumoe knows",
                    TEXT_ARGUMENTS(name));
    name.length = name.length < LONGEST_NAME ? name.length : LONGEST_NAME;
    return cm_copy_text(model, name, &model->info.architecture, error);
}

cpumoe_status cm_report_no_experts(const cpumoe_model *model, size_t index, cpumoe_error *error)
{
    if (model->is_dense)
        return FAIL(
            error, CPUMOE_NOT_FOUND,
            "layer %zu has no experts: this is a dense model (%s), not a mixture of experts", index,
            model->info.architecture);
    return FAIL(error, CPUMOE_NOT_FOUND,
                "layer %zu has no experts: it is dense, or not in the model's files", index);
}
