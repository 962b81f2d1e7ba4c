/* Recognises experts and single matrices by their names. */
#include "model/names.h"

#include "base/error.h"

#include <string.h>

bool cm_is_expert_name(text name)
{
    /* Early GGUF files have a tensor for each expert, such as "blk.0.ffn_up.3.weight". */
    static const char *const numbered[] = {".ffn_gate.", ".ffn_up.", ".ffn_down."};

    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        size_t after = cm_offset_of(name, numbered[i]) + strlen(numbered[i]), expert;

        if (cm_read_number(name, &after, &expert))
            return true;
    }
    return text_has(name, ".experts.") || text_has(name, "_exps.");
}

/* If the tensor holds the codes of a single matrix, this is the matrix's name. Else it is empty. */
static text matrix_name_of(const tensor *found)
{
    static const char *const endings[] = {".weight", ".weight_packed", ".qweight"};
    const text name = found->name;

    if (found->shape[1] < 2 || found->shape[2] != 1 || found->shape[3] != 1 ||
        cm_is_expert_name(name))
        return (text){0};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const size_t length = strlen(endings[i]);

        if (name.length > length &&
            cm_text_is((text){name.start + name.length - length, length}, endings[i]))
            return (text){name.start, name.length - length};
    }
    return (text){0};
}

cpumoe_status cm_list_matrices(cpumoe_model *model, cpumoe_error *error)
{
    TRY(cm_allocate(model, model->tensor_count, sizeof *model->matrix_names,
                    (void *)&model->matrix_names, error));
    for (size_t i = 0; i < model->tensor_count; i++) {
        const text name = matrix_name_of(&model->tensors[i]);

        if (name.length)
            TRY(cm_copy_text(model, name, &model->matrix_names[model->matrix_count++], error));
    }
    return CPUMOE_OK;
}
