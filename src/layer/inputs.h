/* Prepares the inputs of products.
 *
 * Each kernel wants a token's row in a certain layout, such as quantized to int8 (input_layout, in
 * kernel/kernel.h). An input set is some rows of floats, and its readers are the matrices that
 * multiply them. The set keeps one form of the rows for each layout that a reader asks for, so
 * readers with the same layout share the work:
 *
 *     source rows --+--> form 0: int8 input blocks --> gate, up
 *                   +--> form 1: binary32 -----------> the router
 *
 * AMX's kernels also want the rows of several tokens merged into packs. A form then has those too,
 * made once for each bundle.
 *
 * A row is spoiled if it has an infinity or a NaN, and its products must then be NaN. */
#pragma once

#include "layer/matrix.h"
#include "layer/plan.h"

enum { COST_OF_PREPARING_A_VALUE = 48 };

typedef struct {
    keyed_array prepared;
    input_layout layout;
    const matrix *ordered_by; /* the reader, if it has a column order */
    bool in_place;            /* `prepared` is the caller's array, untouched */

    keyed_array packs;    /* in the ring */
    packer pack;          /* NULL if no bundle is packed */
    size_t length;        /* of a row */
    size_t fewest_packed; /* a smaller bundle is read from `prepared` */
    bool packed_later;    /* as in its set */

    /* Whether each row of `prepared` is spoiled. NULL if the readers needn't be told. */
    const bool *spoiled;
} input_form;

typedef struct {
    /* The set's maker fills these in. */
    const cpumoe_context *context;
    keyed_array source;
    /* It is in the workspace: padded binary32, with the same key as the prepared rows. */
    bool source_is_ours;
    size_t length;    /* of a row */
    row_key key;      /* of the prepared rows */
    size_t rows;      /* how many of those there is room for */
    size_t ring_rows; /* how many rows of the ring the call's bundles can take */
    /* Packing is a later job, as the rows are prepared before the bundles are known. */
    bool packed_later;

    /* These follow from the readers. */
    bool *spoiled; /* NULL if no reader asks */
    size_t form_count;
    input_form forms[MOST_MATRICES];
    scratch spare_rows;
} input_set;

/* When to look for spoiled rows. Float arithmetic carries an infinity or a NaN into the products by
 * itself, but scaling a row to int8 or fp16 loses it, so SPOIL_CODES looks only in those layouts.
 * An MoE layer promises one particular NaN throughout such a token's output, and so needs
 * SPOIL_ALWAYS. */
typedef enum { SPOIL_ALWAYS, SPOIL_CODES } spoiling;

/* Has the set note which rows are spoiled. */
void cm_carve_spoiled_flags(input_set *set, carver *from);

/* Returns the form that this matrix will read, and carves it if no earlier reader has the same.
 * Returns NULL if the matrix is absent. */
const input_form *cm_add_reader(input_set *set, carver *from, const matrix *reader, spoiling rule);

/* Carves each worker's scratch memory for preparing. Call it after the last reader is added. */
void cm_carve_spare_rows(input_set *set, carver *from, size_t workers);

/* False if all readers take the caller's rows as they are. */
bool cm_needs_preparing(const input_set *set);

static inline bool is_packed(const input_form *form, size_t bundle_routes)
{
    return form->pack && bundle_routes >= form->fewest_packed;
}

/* These two work on the routes of a bundle from `first` to just before `first + count`. If the
 * bundle is packed, `first` must begin a pack. cm_prepare_rows also packs the rows, unless the set
 * has `packed_later`. */
void cm_pack_rows(const input_form *form, const route_bundle *bundle, size_t first, size_t count);
void cm_prepare_rows(const input_set *set, const route_bundle *bundle, size_t first, size_t count,
                     const worker *self);

/* The job that prepares a bundle's rows of `set`, which is an input_set. Its items are the
 * routes. */
job_spec cm_preparing_job(void *set, const route_bundle *bundle);

static inline array carve_rows(carver *from, size_t count, input_layout layout, size_t length)
{
    const size_t stride = input_bytes(layout, length);
    return (array){carve(from, count, stride), stride, CPUMOE_F32};
}

static inline array carve_float_rows(carver *from, size_t count, size_t length)
{
    return carve_rows(from, count, (input_layout){.kind = INPUT_F32}, length);
}
