/* Rows of floats, prepared once for each layout that the kernels of their readers ask for.
 * Where a kernel takes packs (see kernel.h), each bundle's rows are then packed, once too. */
#pragma once

#include "layer/matrix.h"
#include "layer/plan.h"

typedef struct {
    keyed_array prepared;
    input_layout layout;
    const matrix *ordered_by; /* the reader, if it has a column order */
    bool in_place;            /* `prepared` is the caller's array, as it is */

    keyed_array packs;    /* in the ring */
    packer pack;          /* NULL if no bundle is packed */
    size_t length;        /* of a row */
    size_t fewest_packed; /* a smaller bundle is read from `prepared` */
    bool packed_later;    /* as in its set */

    /* By the rows of `prepared`, or NULL: the row met an infinity or a NaN, and its products are to
     * be NaN. Floats would carry that into them by themselves, but codes lose it. */
    const bool *spoiled;
} input_form;

typedef struct {
    /* To be set first. */
    const cpumoe_context *context;
    keyed_array source;
    bool source_is_ours; /* padded binary32, with the same key as the prepared rows */
    size_t length;
    row_key key; /* of the prepared rows */
    size_t rows;
    size_t ring_rows;  /* that the call's bundles take */
    bool packed_later; /* the rows are prepared before their bundles are known */

    bool *spoiled; /* NULL if no reader asks */
    size_t form_count;
    input_form forms[MOST_MATRICES];
    scratch spare_rows;
} input_set;

/* Whether infinities and NaNs spoil a row in any layout, or only where they would be lost. */
typedef enum { SPOIL_ALWAYS, SPOIL_CODES } spoiling;

/* Has the set note which rows are spoiled. */
void cm_carve_spoiled_flags(input_set *set, carver *from);

/* Returns the form that this matrix reads, or NULL if the matrix is absent. */
const input_form *cm_add_reader(input_set *set, carver *from, const matrix *reader, spoiling rule);

/* After the last reader. */
void cm_carve_spare_rows(input_set *set, carver *from, size_t workers);

/* False if all readers take the caller's rows as they are. */
bool cm_needs_preparing(const input_set *set);

static inline bool is_packed(const input_form *form, size_t bundle_routes)
{
    return form->pack && bundle_routes >= form->fewest_packed;
}

/* These two take some of a bundle's routes: whole packs, if the bundle has any. Preparing also
 * packs the rows, unless that is left for later. */
void cm_pack_rows(const input_form *form, const route_bundle *bundle, size_t first, size_t count);
void cm_prepare_rows(const input_set *set, const route_bundle *bundle, size_t first, size_t count,
                     const worker *self);

/* The job that prepares a bundle's rows of an input_set. */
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
