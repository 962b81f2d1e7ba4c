#include "bindings/ggml/report.h"

#include "base/error.h"
#include "base/text.h"
#include "bindings/ggml/products.h"
#include "bindings/ggml/room.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

void say(const char *format, ...)
{
    char line[700];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_printable(line);
    fprintf(stderr, "cpumoe: %s\n", line);
    fflush(stderr);
}

void say_for_library(void *user, cpumoe_log_level level, const char *message)
{
    (void)user;
    say("%s%s", level == CPUMOE_LOG_WARNING ? "warning: " : "", message);
}

static char rung[32];
static bool debugging;

cpumoe_status prepare_report(cpumoe_error *error)
{
    const char *level = getenv("CPUMOE_LOG");
    cpumoe_context *context;

    TRY(cpumoe_context_create(&(cpumoe_options){sizeof(cpumoe_options), .threads = 1}, &context,
                              error));
    snprintf(rung, sizeof rung, "%s", cpumoe_context_describe(context)->isa);
    cpumoe_context_destroy(context);
    debugging = level && strcasecmp(level, "debug") == 0;
    return CPUMOE_OK;
}

/* ---- The weights ---- */

typedef struct {
    const void *data;
    size_t bytes;
    const char *reason; /* why it is left to the host, or NULL */
    char kind[96];      /* such as "attn_k_b (q8_0)" */
} noted_matrix;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_open;
static noted_matrix *matrices;
static size_t matrix_count, matrix_capacity;

/* The tensor's name without its layer's number and its ending, and then its type. */
static void describe_kind(const tensor *weights, char *kind, size_t size)
{
    const char *name = weights->name;

    if (strncmp(name, "blk.", 4) == 0)
        name += 4 + strspn(name + 4, "0123456789.");

    const char *ending = strstr(name, ".weight");
    snprintf(kind, size, "%.*s (%s)", (int)(ending ? (size_t)(ending - name) : strlen(name)), name,
             host.ggml_type_name(weights->type));
}

static void add_matrix(const tensor *weights, const char *reason)
{
    size_t i = 0;

    while (i < matrix_count && matrices[i].data != weights->data)
        i++;
    if (i < matrix_count) {
        /* The embeddings may also serve as the output matrix. */
        matrices[i].reason = reason ? matrices[i].reason : NULL;
    } else if (make_room((void *)&matrices, &matrix_capacity, i + 1, sizeof *matrices)) {
        matrices[matrix_count++] =
            (noted_matrix){weights->data, host.ggml_nbytes(weights), reason, ""};
        describe_kind(weights, matrices[i].kind, sizeof matrices[i].kind);
    }
}

void note_weights(const tensor *node)
{
    if (!is_open || !(is_product(node) || is(node, OP_GET_ROWS)) || !is_weight(node->sources[0]))
        return;

    const tensor *weights =
        node->sources[0]->view_of ? node->sources[0]->view_of : node->sources[0];
    const char *reason = !is_product(node)       ? "rows are looked up, not multiplied"
                         : is_our_product(node)  ? NULL
                         : reason_to_leave(node) ? reason_to_leave(node)
                                                 : "it was repacked before cpumoe was loaded";
    pthread_mutex_lock(&lock);
    if (weights->data)
        add_matrix(weights, reason);
    pthread_mutex_unlock(&lock);
}

/* One line for each reason, which names the kinds of matrix that it applies to. */
static void say_what_is_left(void)
{
    for (size_t first = 0; first < matrix_count; first++) {
        const char *reason = matrices[first].reason;
        char kinds[500] = "";
        size_t bytes = 0;

        for (noted_matrix *each = matrices + first; reason && each < matrices + matrix_count;
             each++) {
            const size_t used = strlen(kinds);

            if (each->reason != reason)
                continue;
            if (!strstr(kinds, each->kind))
                snprintf(kinds + used, sizeof kinds - used, "%s%s", used ? ", " : "", each->kind);
            bytes += each->bytes;
            each->reason = NULL;
        }
        if (reason)
            say("left to the host, as %s: %.1f MB in %s", reason, (double)bytes / 1e6, kinds);
    }
}

static void print_report(void)
{
    static size_t last_taken, last_total;
    size_t taken = 0, total = 0;

    for (size_t i = 0; i < matrix_count; i++) {
        taken += matrices[i].reason ? 0 : matrices[i].bytes;
        total += matrices[i].bytes;
    }
    if (total && (taken != last_taken || total != last_total)) {
        say("running %zu%% of the %.1f MB of matrices on the CPU, on %s, in ggml %s",
            taken * 100 / total, (double)total / 1e6, rung, host.ggml_version());
        say_what_is_left();
        last_taken = taken;
        last_total = total;
    }
    matrix_count = 0;
}

static void print_and_restart(bool open)
{
    pthread_mutex_lock(&lock);
    print_report();
    is_open = open;
    pthread_mutex_unlock(&lock);
}

void open_report(void)
{
    print_and_restart(true);
}

void close_report(void)
{
    if (is_open)
        print_and_restart(false);
}

/* ---- Graphs ---- */

void report_plan(const graph_plan *self)
{
    size_t layers = 0, dense_layers = 0, expert_products = 0, linears = 0, calls = 0;

    if (!debugging || !self->count)
        return;
    for (const action *each = self->actions; each < self->actions + self->count; each++) {
        if (each->kind == ACTION_LAYER)
            ++*(is(each->layer.down.product, OP_MUL_MAT_ID) ? &layers : &dense_layers);
        expert_products += each->kind == ACTION_EXPERT_PRODUCT;
        linears += each->kind == ACTION_LINEARS ? each->count : 0;
        calls += each->kind == ACTION_LINEARS;
    }
    say("graph of %zu nodes: %zu MoE layers, %zu dense layers, %zu expert products, "
        "%zu dense products in %zu calls",
        self->graph.count, layers, dense_layers, expert_products, linears, calls);
}
