#include "cli/bench/pcie.h"

#include "cli/platform.h"

#include <math.h>
#include <string.h>

enum { COPY_BYTES = 64 << 20, CUDA_NOT_READY = 600 };

/* The driver's functions that we call. Each returns 0 on success. */
#define DRIVER_FUNCTIONS(X)                                                            \
    X(cuInit, unsigned flags)                                                          \
    X(cuDeviceGet, int *device, int ordinal)                                           \
    X(cuDeviceGetName, char *name, int length, int device)                             \
    X(cuDevicePrimaryCtxRetain, void **context, int device)                            \
    X(cuCtxSetCurrent, void *context)                                                  \
    X(cuMemAllocHost_v2, void **memory, size_t bytes)                                  \
    X(cuMemAlloc_v2, uint64_t *memory, size_t bytes)                                   \
    X(cuMemcpyHtoDAsync_v2, uint64_t to, const void *from, size_t bytes, void *stream) \
    X(cuEventCreate, void **event, unsigned flags)                                     \
    X(cuEventRecord, void *event, void *stream)                                        \
    X(cuEventQuery, void *event)                                                       \
    X(cuEventSynchronize, void *event)                                                 \
    X(cuEventElapsedTime, float *milliseconds, void *start, void *end)

/* They last until the process ends. */
static struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
    DRIVER_FUNCTIONS(X)
#undef X
    void *host, *start, *end;
    uint64_t device_memory;
} cuda;

static bool load_driver(void)
{
    void *library = open_cuda_driver(), *symbol;

#define X(name, ...)                                          \
    symbol = library ? library_symbol(library, #name) : NULL; \
    if (!symbol)                                              \
        return false;                                         \
    memcpy((void *)&cuda.name, (void *)&symbol, sizeof symbol);
    DRIVER_FUNCTIONS(X)
#undef X
    return true;
}

static void require_cuda(int result)
{
    if (result)
        fail("a copy to the GPU failed with CUDA error %d; --pcie-gbs leaves the GPU alone",
             result);
}

static void queue_copies(size_t count, size_t bytes)
{
    require_cuda(cuda.cuEventRecord(cuda.start, NULL));
    for (size_t i = 0; i < count; i++)
        require_cuda(cuda.cuMemcpyHtoDAsync_v2(cuda.device_memory, cuda.host, bytes, NULL));
    require_cuda(cuda.cuEventRecord(cuda.end, NULL));
}

static double await_copies(void)
{
    float milliseconds;

    require_cuda(cuda.cuEventSynchronize(cuda.end));
    require_cuda(cuda.cuEventElapsedTime(&milliseconds, cuda.start, cuda.end));
    return milliseconds / 1e3;
}

void measure_pcie(pcie_link *link)
{
    enum { ROUNDS = 9 };
    double rates[ROUNDS], costs[ROUNDS];
    void *context;
    int device;

    if (!load_driver() || cuda.cuInit(0) || cuda.cuDeviceGet(&device, 0))
        return;
    if (cuda.cuDeviceGetName(link->device, sizeof link->device - 1, device) ||
        cuda.cuDevicePrimaryCtxRetain(&context, device) || cuda.cuCtxSetCurrent(context) ||
        cuda.cuMemAllocHost_v2(&cuda.host, COPY_BYTES) ||
        cuda.cuMemAlloc_v2(&cuda.device_memory, COPY_BYTES) || cuda.cuEventCreate(&cuda.start, 0) ||
        cuda.cuEventCreate(&cuda.end, 0)) {
        warn("the GPU is busy or out of memory, so copies to it aren't measured; see --pcie-gbs");
        return;
    }
    memset(cuda.host, 1, COPY_BYTES);

    for (size_t round = 0; round < ROUNDS; round++) {
        queue_copies(1, COPY_BYTES);
        rates[round] = COPY_BYTES / await_copies();

        const double start = monotonic_seconds();
        queue_copies(1, 64);
        await_copies();
        costs[round] = monotonic_seconds() - start;
    }
    link->measured = true;
    link->rate = median(rates, ROUNDS);
    link->fixed_cost = median(costs, ROUNDS);
}

void measure_contention(const pcie_link *link, workload *load, bench_row *row)
{
    row->copy_rate = link->rate;
    row->shared_byte_rate = row->byte_rate;
    if (!link->measured)
        return;

    /* Enough copies to outlast several calls, and few enough that queueing them doesn't block. */
    const size_t copies =
        (size_t)fmin(ceil(fmax(4 * row->time, 0.1) * link->rate / COPY_BYTES), 500);
    bench_call call = make_call(load, row->tokens);
    double bytes = 0, time = 0;

    time_call(load, &call, &row->who->cpu);
    queue_copies(copies, COPY_BYTES);
    do {
        time += time_call(load, &call, &row->who->cpu);
        bytes += call.bytes;
    } while (cuda.cuEventQuery(cuda.end) == CUDA_NOT_READY);
    row->copy_rate = (double)copies * COPY_BYTES / await_copies();
    row->shared_byte_rate = bytes / time;
    free_call(&call);
}

/* The layer's own fixed cost is already in its measured rate. */
pcie_advice advise_on_copying(const pcie_link *link, const bench_row *row)
{
    const double copy_time = row->bytes / row->copy_rate,
                 compute_time = row->bytes / row->shared_byte_rate;

    return (pcie_advice){.ratio = row->shared_byte_rate / row->copy_rate,
                         .share = row->copy_rate / (row->copy_rate + row->shared_byte_rate),
                         .share_with_fixed_cost =
                             fmax(compute_time - link->fixed_cost, 0) / (copy_time + compute_time),
                         .copying_wins = link->fixed_cost + row->bytes / link->rate < row->time};
}

/* Takes `count` of the call's experts off its routes. */
static void drop_experts(bench_call *call, size_t count)
{
    int32_t *ids = (int32_t *)call->batch.ids, *dropped = call->labels;

    memset(dropped, 0, call->layer->experts * sizeof *dropped);
    for (size_t i = 0; i < call->batch.tokens * call->layer->top_k; i++) {
        if (!dropped[ids[i]] && count) {
            dropped[ids[i]] = true;
            count--;
        }
        ids[i] = dropped[ids[i]] ? -1 : ids[i];
    }
}

/* Returns the time until both sides are done. */
static double time_split(workload *load, bench_call *call, const engine *cpu, size_t copied)
{
    next_routes(load, call);
    drop_experts(call, copied);

    const size_t each = expert_bytes(call->layer), pieces = divide_up(each, COPY_BYTES);
    const double start = monotonic_seconds();
    if (copied)
        queue_copies(copied * pieces, each / pieces);
    require(cpumoe_forward(cpu->workspace, call->layer, &call->batch, &last_error));
    if (copied)
        await_copies();
    return monotonic_seconds() - start;
}

void try_advice(const pcie_link *link, workload *load, bench_row *row)
{
    enum { ROUNDS = 5 };
    double gains[ROUNDS];

    row->copied_experts = row->gain_from_copying = NAN;
    if (!link->measured)
        return;

    bench_call call = make_call(load, row->tokens);
    row->copied_experts =
        floor(advise_on_copying(link, row).share_with_fixed_cost * row->distinct_experts);
    for (size_t round = 0; round < ROUNDS; round++) {
        const double alone = time_split(load, &call, &row->who->cpu, 0);
        gains[round] = alone / time_split(load, &call, &row->who->cpu, (size_t)row->copied_experts);
    }
    row->gain_from_copying = median(gains, ROUNDS);
    free_call(&call);
}
