/* Stands in for the CUDA driver: a device whose copies take 5 us and run at 12 GB/s, by the clock.
 * No data moves. $COPY_SECONDS replaces the 5 us, and copies of $STALL_BYTES stall the device. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SUCCESS = 0, NOT_READY = 600 };

static double events[2], busy_until;
static int event_count;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int cuInit(unsigned flags)
{
    return (int)flags;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int length, int device)
{
    snprintf(name, (size_t)length, "stand-in %d", device);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = events;
    return device;
}

int cuCtxSetCurrent(void *context)
{
    return context != events;
}

int cuMemAllocHost_v2(void **memory, size_t bytes)
{
    *memory = malloc(bytes);
    return *memory == NULL;
}

int cuMemAlloc_v2(uint64_t *memory, size_t bytes)
{
    *memory = bytes;
    return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream)
{
    const char *seconds = getenv("COPY_SECONDS"), *stall_bytes = getenv("STALL_BYTES");

    if (stall_bytes && bytes == strtoul(stall_bytes, NULL, 10))
        busy_until = now() + 0.5;
    busy_until += (seconds ? strtod(seconds, NULL) : 5e-6) + (double)bytes / 12e9;
    return bytes > to || !from || stream;
}

int cuEventCreate(void **event, unsigned flags)
{
    *event = &events[event_count++ % 2];
    return (int)flags;
}

int cuEventRecord(void *event, void *stream)
{
    if (event == events && busy_until < now())
        busy_until = now();
    *(double *)event = busy_until;
    return stream != NULL;
}

int cuEventQuery(void *event)
{
    return now() < *(double *)event ? NOT_READY : SUCCESS;
}

int cuEventSynchronize(void *event)
{
    while (cuEventQuery(event) == NOT_READY)
        continue;
    return SUCCESS;
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end)
{
    *milliseconds = (float)(1e3 * (*(double *)end - *(double *)start));
    return SUCCESS;
}
