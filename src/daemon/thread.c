#include "daemon/thread.h"

#include <sys/prctl.h>
#include <time.h>

_Thread_local unsigned char locks_held[LOCK_RANKS];

struct thread_start {
    const char *name;
    void *(*main)(void *);
    void *argument;
};

static void *begin(void *argument)
{
    struct thread_start start = *(struct thread_start *)argument;
    free(argument);
    prctl(PR_SET_NAME, start.name);
    return start.main(start.argument);
}

int thread_start(const char *name, void *(*main)(void *), void *argument)
{
    struct thread_start *start = malloc(sizeof *start);
    if (!start)
        return -ENOMEM;
    *start = (struct thread_start){name, main, argument};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, begin, start);
    pthread_attr_destroy(&attributes);
    if (failure)
        free(start);
    return -failure;
}

void thread_sleep_us(long microseconds)
{
    struct timespec pause = {microseconds / 1000000, microseconds % 1000000 * 1000};
    nanosleep(&pause, NULL);
}
