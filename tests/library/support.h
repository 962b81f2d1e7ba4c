/* What the library's tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "cli/tool.h"
#include "reference/reference.h"
#include "reference/synthetic.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define assert_ok(call)                           \
    do {                                          \
        if ((call) != CPUMOE_OK)                  \
            fail_test(#call, __FILE__, __LINE__); \
    } while (0)

/* The call must give this status, and `words` must be in its message. */
#define assert_refused(call, status, words)       \
    do {                                          \
        assert_int_equal(call, status);           \
        if (!strstr(last_error.message, words))   \
            fail_test(words, __FILE__, __LINE__); \
    } while (0)

/* Gives one field a bad value, and expects an error with `words` in it and no output in `batch`.
 * Then it restores the field. */
#define assert_rejects(field, value, status, words)     \
    do {                                                \
        const __typeof__(field) before = (field);       \
        (field) = (value);                              \
        assert_refused(forward(&batch), status, words); \
        assert_true(isnan(((float *)batch.output)[0])); \
        (field) = before;                               \
    } while (0)

void fail_test(const char *what, const char *file, int line);

/* Each allocation and each new thread takes one from this, and the one that brings it to zero
 * fails. */
extern atomic_long resources_until_failure;

/* Counts what madvise is asked to bring in. */
extern atomic_size_t bytes_read_ahead;

enum { HIDDEN = 256, WIDTH = 96, EXPERTS = 12, TOP_K = 3 };

/* Makes a quantized layer with biases, a router and a gated shared expert. */
void make_test_layer(synthetic_layer *made, uint64_t seed);

/* Random input and an output full of NaN, both owned by `made`. */
cpumoe_batch make_test_batch(synthetic_layer *made, size_t tokens);

/* Compares each token's bytes with the reference's. The batch is dense F32. */
void assert_matches_reference(const cpumoe_layer *layer, const cpumoe_batch *batch);

/* Fills a workspace's memory with NaNs, so that nothing useful is left from an earlier call. */
void spoil_workspace(cpumoe_workspace *workspace);

/* A test layer and an engine of three threads, fresh for each LAYER_TEST. */
extern synthetic_layer fixture;
extern engine fixture_cpu;
int set_up_fixture(void **state);
int tear_down_fixture(void **state);
#define LAYER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_fixture, tear_down_fixture)

static inline cpumoe_status forward(const cpumoe_batch *batch)
{
    return cpumoe_forward(fixture_cpu.workspace, &fixture.layer, batch, &last_error);
}
