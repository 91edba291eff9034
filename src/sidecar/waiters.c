/* Small means of waiting and naming that the core's files share. */
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "sidecar/state.h"

struct waiter {
    outcome_fn *done;
    void *context;
    struct waiter *prev, *next;
};

int out_of_memory(struct error *err)
{
    return ERROR_WITH(err, ENOMEM, "unavailable", "the sidecar is out of memory");
}

bool waiters_add(struct waiter **list, outcome_fn *done, void *context)
{
    if (!done)
        return true;
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        struct error err;
        out_of_memory(&err);
        done(context, &err);
        return false;
    }
    *waiter = (struct waiter){done, context};
    DL_APPEND(*list, waiter);
    return true;
}

void waiters_finish(struct waiter **list, const struct error *err)
{
    for (struct waiter *waiter = steal_pointer(list), *next; waiter; waiter = next) {
        next = waiter->next;
        waiter->done(waiter->context, err);
        free(waiter);
    }
}

struct deferred {
    void (*step)(void *context);
    void *context;
};

static void take_step(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    autofree struct deferred *deferred = context;
    deferred->step(deferred->context);
}

int sidecar_defer(void (*step)(void *context), void *context)
{
    struct deferred *deferred = malloc(sizeof *deferred);
    if (!deferred || event_base_once(sidecar.loop, -1, EV_TIMEOUT, take_step, deferred, NULL) < 0) {
        free(deferred);
        return -ENOMEM;
    }
    *deferred = (struct deferred){step, context};
    return 0;
}

void random_name(char name[NAME_LIMIT + 1], const char *prefix, int digits)
{
    int64_t now = clock_read_ns(CLOCK_REALTIME);
    static uint64_t counter;
    uint64_t bits = hash_keyed(++counter, &now, sizeof now);
    snprintf(name, NAME_LIMIT + 1, "%.47s-%0*llx", prefix, digits,
             (unsigned long long)(bits >> (64 - 4 * digits)));
}
