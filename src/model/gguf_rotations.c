/* Reads the keys that list rotated tensors. We know only those under "prism.hadamard.". If any
 * other key mentions a Hadamard transform, every tensor may be rotated. */
#include "model/gguf_rotations.h"

#include "base/error.h"
#include "model/names.h"

#include <string.h>

enum { GGUF_STRING = 8 };

/* Marks the tensors that a key's array of strings names. The parser has already checked that the
 * strings lie within the file. */
static void mark_names(const cpumoe_model *model, const gguf_key *list, bool *rotated)
{
    const uint8_t *at = list->data;

    for (size_t i = 0; i < list->count; i++) {
        uint64_t length;

        memcpy(&length, at, sizeof length);
        at += sizeof length;

        const tensor *named =
            length < LONGEST_NAME ? cm_find_tensor(model, "%.*s", (int)length, at) : NULL;
        if (named)
            rotated[named - model->tensors] = true;
        at += length;
    }
}

cpumoe_status cm_find_rotations(cpumoe_model *model, gguf_keys keys, gguf_rotations *found,
                                cpumoe_error *error)
{
    bool *rotated, listed = false, foreign = false;

    *found = (gguf_rotations){.first = model->tensors};
    TRY(cm_allocate(model, model->tensor_count, sizeof *rotated, &rotated, error));
    for (const gguf_key *key = keys.keys; key < keys.keys + keys.count; key++) {
        if (!text_has(key->name, "hadamard"))
            continue;
        if (!foreign)
            found->key = key->name;
        foreign |= cm_offset_of(key->name, "prism.hadamard.") != 0;

        const bool forward = cm_text_is(key->name, "prism.hadamard.weight_names");
        if ((forward || cm_text_is(key->name, "prism.hadamard.inverse_weight_names")) &&
            key->is_array && key->type == GGUF_STRING) {
            mark_names(model, key, rotated);
            listed |= forward;
        }
    }
    found->rotated = listed && !foreign ? rotated : NULL;
    return CPUMOE_OK;
}

cpumoe_status cm_expect_unrotated(const gguf_rotations *rotations, const tensor *weights,
                                  cpumoe_error *error)
{
    if (!rotations->key.start ||
        (rotations->rotated && !rotations->rotated[weights - rotations->first]))
        return CPUMOE_OK;
    return FAIL(error, CPUMOE_UNSUPPORTED,
                "%.*s %s stored with a Hadamard rotation, which cpumoe doesn't compute; see the "
                "key %.*s",
                TEXT_ARGUMENTS(weights->name), rotations->rotated ? "is" : "may be",
                TEXT_ARGUMENTS(rotations->key));
}
