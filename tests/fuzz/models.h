/* What the fuzzers of model files share. The file is libFuzzer's own buffer, so AddressSanitizer
 * sees any read outside it. */
#pragma once

#include "base/text.h"
#include "format/planes.h"
#include "model/store.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void touch_ends(const void *start, size_t bytes)
{
    if (start && bytes)
        (void)(((const volatile uint8_t *)start)[0] + ((const volatile uint8_t *)start)[bytes - 1]);
}

/* Reads the first and last byte of all that a kernel would read. Kernels aren't instrumented, so
 * only this lets the sanitizer see a matrix that lies outside its file. */
static void touch_matrix(const cpumoe_matrix *matrix, size_t experts)
{
    for (size_t expert = 0; matrix && expert < experts; expert++) {
        for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
            if (plane_extent(matrix, kind).rows)
                touch_ends(row_address(plane_of(matrix, kind), expert, 0),
                           span_of(plane_of(matrix, kind), plane_extent(matrix, kind)));
        touch_ends(matrix->bias,
                   expert * matrix->bias_stride + matrix->rows * float_bytes(matrix->bias_format));
        touch_ends(matrix->scale, (expert + 1) * sizeof(float));
        touch_ends(matrix->column_order, (expert + 1) * matrix->columns * sizeof(uint32_t));
    }
}

static void expect_printable(const char *message)
{
    if (!*message)
        abort();
    for (size_t length; *message; message += length)
        if (!(length = printable_length((const unsigned char *)message)))
            abort();
}

static void run_layer(const cpumoe_layer *layer)
{
    static const cpumoe_options options = {.size = sizeof options, .threads = 1};
    static cpumoe_context *context;
    static cpumoe_workspace *workspace;
    static float token[256] = {1, 2, 3};
    const cpumoe_matrix *singles[] = {layer->router, layer->shared_gate, layer->shared_up,
                                      layer->shared_down, layer->shared_router};
    float output[COUNT_OF(token)];
    cpumoe_error error;

    touch_matrix(layer->gate, layer->held_experts);
    touch_matrix(layer->up, layer->held_experts);
    touch_matrix(layer->down, layer->held_experts);
    for (size_t i = 0; i < COUNT_OF(singles); i++)
        touch_matrix(singles[i], 1);
    touch_ends(layer->selection_bias, layer->experts * sizeof(float));

    if (!workspace && (cpumoe_context_create(&options, &context, NULL) ||
                       cpumoe_workspace_create(context, &workspace, NULL)))
        abort();
    const cpumoe_batch batch = {
        .size = sizeof batch, .tokens = 1, .input = token, .output = output};
    if (layer->up->columns <= COUNT_OF(token) && cpumoe_forward(workspace, layer, &batch, &error))
        expect_printable(error.message);
}

/* Uses a model that was read with this status, and frees it. */
static void use_model(cpumoe_model *model, cpumoe_status status, cpumoe_error *error)
{
    const cpumoe_layer *layer;

    if (status != CPUMOE_OK)
        expect_printable(error->message);
    for (size_t i = 0; status == CPUMOE_OK && i < model->info.layers; i++) {
        if (cpumoe_model_layer(model, i, &layer, error) == CPUMOE_OK)
            run_layer(layer);
        else
            expect_printable(error->message);
    }
    cm_empty_store(model);
}
