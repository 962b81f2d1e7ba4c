#include "bindings/ggml/host.h"

#include "base/error.h"
#include "bindings/ggml/loader.h"

#include <stdatomic.h>
#include <string.h>
#include <strings.h>

host_interface host;

/* ---- Operations and types, by name ---- */

/* ggml can't say how many operations or types it has, so each number is looked up by its name when
 * a tensor first shows it. These tables remember the answer plus one, so that zero means not yet
 * known. */
enum { MOST_NUMBERS = 256 };
static _Atomic uint8_t operations[MOST_NUMBERS], formats[MOST_NUMBERS];

static size_t look_up_once(_Atomic uint8_t *table, int number, size_t (*look_up)(int number))
{
    uint8_t entry = atomic_load_explicit(&table[number], memory_order_relaxed);

    if (!entry) {
        entry = (uint8_t)(look_up(number) + 1);
        atomic_store_explicit(&table[number], entry, memory_order_relaxed);
    }
    return entry - 1U;
}

static size_t look_up_operation(int number)
{
#define X(name) #name,
    static const char *const names[] = {OPERATIONS(X)};
#undef X
    const char *name = host.ggml_op_name(number);
    size_t i = 0;

    while (i < COUNT_OF(names) && strcmp(names[i], name) != 0)
        i++;
    return i;
}

static size_t look_up_format(int type)
{
    const char *name = host.ggml_type_name(type);
    const cpumoe_format_info *format;
    size_t i = 0;

    for (; (format = cpumoe_format_at(i)); i++)
        if (name && strcasecmp(format->name, name) == 0 &&
            format->block_bytes == host.ggml_type_size(type) &&
            (int64_t)format->block_weights == host.ggml_blck_size(type))
            break;
    return i;
}

operation operation_of(const tensor *node)
{
    return (unsigned)node->operation < MOST_NUMBERS
               ? (operation)look_up_once(operations, node->operation, look_up_operation)
               : OP_OTHER;
}

const cpumoe_format_info *format_of(const tensor *values)
{
    return (unsigned)values->type < MOST_NUMBERS
               ? cpumoe_format_at(look_up_once(formats, values->type, look_up_format))
               : NULL;
}

bool is_function(const tensor *node, const char *name)
{
    return (is(node, OP_UNARY) || is(node, OP_GLU)) && strcmp(host.ggml_op_desc(node), name) == 0;
}

tensor *new_custom_node(host_arena *arena, custom_function function, void *user)
{
    enum { ALL_THREADS = -1 };
    tensor *node =
        host.ggml_custom_4d(arena, TYPE_F32, 1, 1, 1, 1, NULL, 0, function, ALL_THREADS, user);

    node->flags |= host.compute_flag;
    return node;
}

/* ---- Meeting the host ---- */

/* Builds a few tensors with the host's functions, and checks that their fields are where we read
 * them. It also learns the values of two flags, by having the host set them. The `buffer` field is
 * checked in proof.c, which has a buffer. */
static bool tensors_are_as_expected(host_arena *arena)
{
    tensor *whole = host.ggml_set_name(host.ggml_new_tensor_3d(arena, TYPE_I32, 5, 3, 2), "whole");
    tensor *floats = host.ggml_new_tensor_3d(arena, TYPE_F32, 4, 2, 1);
    tensor *part = host.ggml_view_2d(arena, whole, 4, 2, 20, 8);
    tensor *clamped = host.ggml_clamp(arena, floats, -3, 7);
    tensor *sum = host.ggml_add(arena, clamped, floats);
    const int64_t shape[] = {5, 3, 2, 1};
    const size_t strides[] = {4, 20, 60, 120};

    if (whole->type != TYPE_I32 || memcmp(whole->shape, shape, sizeof shape) != 0 ||
        memcmp(whole->strides, strides, sizeof strides) != 0 ||
        strncmp(whole->name, "whole", sizeof whole->name) != 0 || part->view_of != whole ||
        part->view_offset != 8 || (uintptr_t)part->data != (uintptr_t)whole->data + 8 ||
        clamped->parameters[0].real != -3 || clamped->parameters[1].real != 7 ||
        sum->sources[0] != clamped || sum->sources[1] != floats || sum->flags)
        return false;

    host.ggml_set_output(whole);
    host.output_flag = whole->flags;
    host.ggml_build_forward_expand(host.ggml_new_graph_custom(arena, 8, false), sum);
    host.compute_flag = sum->flags;
    return host.output_flag && is(whole, OP_NONE) && is(part, OP_VIEW) && is(sum, OP_ADD);
}

static bool is_type(int type, const char *name)
{
    return strcmp(host.ggml_type_name(type), name) == 0;
}

cpumoe_status meet_host(const void *caller, cpumoe_error *error)
{
    if (!find_host_function(caller, "ggml_init"))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "the host's ggml is no shared library; build it with -DBUILD_SHARED_LIBS=ON");
#define X(result, name, ...)                                               \
    host.name = (result(*)(__VA_ARGS__))find_host_function(caller, #name); \
    if (!host.name)                                                        \
        return FAIL(error, CPUMOE_UNSUPPORTED, "the host's ggml lacks " #name);
    HOST_FUNCTIONS(X)
#undef X

    host_arena *arena = host.ggml_init((arena_options){.bytes = 1 << 16});
    const bool fits = arena && host.ggml_tensor_overhead() >= sizeof(tensor) &&
                      is_type(TYPE_F32, "f32") && is_type(TYPE_I32, "i32") &&
                      is_type(TYPE_Q8_0, "q8_0") && tensors_are_as_expected(arena);
    host.ggml_free(arena);
    return fits ? CPUMOE_OK
                : FAIL(error, CPUMOE_UNSUPPORTED, "ggml %s lays out its tensors in an unknown way",
                       host.ggml_version());
}
