#include "daemon/thread.h"

#include <sched.h>
#include <sys/prctl.h>
#include <time.h>

_Thread_local unsigned char locks_held[LOCK_RANKS];

static _Thread_local struct pin {
    bool is_set;
    cpu_set_t allowed; /* before it */
} pin;

struct thread_start {
    const char *name;
    void *(*main)(void *);
    void *argument;
    struct pin inherited;
};

static void *begin(void *argument)
{
    struct thread_start start = *(struct thread_start *)argument;
    free(argument);
    prctl(PR_SET_NAME, start.name);
    pin = start.inherited;
    thread_unpin();
    return start.main(start.argument);
}

int thread_start(const char *name, void *(*main)(void *), void *argument)
{
    struct thread_start *start = malloc(sizeof *start);
    if (!start)
        return -ENOMEM;
    *start = (struct thread_start){name, main, argument, pin};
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

bool thread_pin(int processor)
{
    if (!pin.is_set && (sched_getscheduler(0) != SCHED_OTHER ||
                        sched_getaffinity(0, sizeof pin.allowed, &pin.allowed) < 0))
        return false;
    if (!CPU_ISSET(processor, &pin.allowed))
        return false;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor, &one);
    if (sched_setaffinity(0, sizeof one, &one) < 0)
        return false;
    if (pin.is_set)
        return true;
    pin.is_set = true;
    if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0)
        return true;
    thread_unpin();
    return false;
}

void thread_unpin(void)
{
    if (!pin.is_set)
        return;
    sched_setaffinity(0, sizeof pin.allowed, &pin.allowed);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    pin.is_set = false;
}
