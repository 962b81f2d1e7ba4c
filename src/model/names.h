/* What the names of tensors tell, in either kind of file. */
#pragma once

#include "model/store.h"

/* The offset of `part` in `name`, or the name's length. */
size_t cm_offset_of(text name, const char *part);

static inline bool name_has(text name, const char *part)
{
    return cm_offset_of(name, part) < name.length;
}

/* Takes the next of several words that have spaces between them. False after the last. */
bool cm_next_word(const char **words, text *word);

bool cm_has_word(const char *words, text word);

/* Reads up to nine digits from `*offset` on, and moves past them. False if there is none. */
bool cm_read_number(text name, size_t *offset, size_t *number);

/* Whether the tensor belongs to a routed expert, in any family that we know. */
bool cm_is_expert_name(text name);

/* Fills in the model's matrix_names. */
cpumoe_status cm_list_matrices(cpumoe_model *model, cpumoe_error *error);
