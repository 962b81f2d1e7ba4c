#include "model/names.h"

#include "base/error.h"
#include "base/sizes.h"

#include <string.h>

size_t cm_offset_of(text name, const char *part)
{
    for (size_t i = 0, length = strlen(part); i + length <= name.length; i++)
        if (name.start[i] == part[0] && memcmp(name.start + i, part, length) == 0)
            return i;
    return name.length;
}

bool cm_next_word(const char **words, text *word)
{
    if (!*words || !**words)
        return false;
    *word = (text){*words, strcspn(*words, " ")};
    *words += word->length + ((*words)[word->length] == ' ');
    return true;
}

bool cm_has_word(const char *words, text word)
{
    for (text each; cm_next_word(&words, &each);)
        if (each.length == word.length && memcmp(each.start, word.start, word.length) == 0)
            return true;
    return false;
}

bool cm_read_number(text name, size_t *offset, size_t *number)
{
    const size_t first = *offset, end = size_min(name.length, first + 9);

    for (*number = 0; *offset < end && name.start[*offset] >= '0' && name.start[*offset] <= '9';)
        *number = 10 * *number + (size_t)(name.start[(*offset)++] - '0');
    return *offset > first;
}

bool cm_is_expert_name(text name)
{
    /* Early GGUF files have a tensor for each expert, such as "blk.0.ffn_up.3.weight". */
    static const char *const numbered[] = {".ffn_gate.", ".ffn_up.", ".ffn_down."};

    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        size_t after = cm_offset_of(name, numbered[i]) + strlen(numbered[i]), expert;

        if (cm_read_number(name, &after, &expert))
            return true;
    }
    return name_has(name, ".experts.") || name_has(name, "_exps.");
}

/* The name of the matrix whose codes this tensor holds, or an empty one. */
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
