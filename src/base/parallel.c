#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>

enum {
    THREADS_MAX = 8,
    THREADS_PER_PROCESSOR = 4, /* some wait for the disk */
};

struct loop {
    size_t count, chunk;
    parallel_fn *each;
    void *context;
    atomic_size_t next;
    atomic_int result;
};

static void *take_chunks(void *argument)
{
    struct loop *loop = argument;
    for (size_t first; (first = atomic_fetch_add(&loop->next, loop->chunk)) < loop->count;) {
        for (size_t i = first; i < MIN(first + loop->chunk, loop->count); i++) {
            int result = loop->result ?: loop->each(loop->context, i);
            if (result < 0) {
                loop->result = result;
                return NULL;
            }
        }
    }
    return NULL;
}

int parallel_for(size_t count, size_t chunk, parallel_fn *each, void *context)
{
    struct loop loop = {count, chunk, each, context};
    cpu_set_t set;
    size_t processors = sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
    size_t wanted =
               MIN(MIN(THREADS_PER_PROCESSOR * processors, THREADS_MAX), howmany(count, chunk)),
           started = 0;
    pthread_t threads[THREADS_MAX];
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, take_chunks, &loop) == 0)
        started++;
    take_chunks(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return loop.result;
}
