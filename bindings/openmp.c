#include "bindings/openmp.h"

typedef struct {
    const openmp_team *team;
    size_t count;
    void (*task)(void *argument, size_t index);
    void *argument;
} loop;

static void run_share(void *data)
{
    const loop *work = data;

    for (size_t i = work->team->thread_number(); i < work->count; i += work->team->thread_count())
        work->task(work->argument, i);
}

/* Always the whole team: a smaller one would make the runtime end threads and start them again. */
void run_on_openmp(void *user, size_t count, void (*task)(void *, size_t), void *argument)
{
    const openmp_team *team = user;

    team->parallel(run_share, &(loop){team, count, task, argument}, (unsigned)team->threads, 0);
}
