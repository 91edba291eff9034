
#include "sidecar/sidecar.h"

#include <event2/event.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"

struct sidecar sidecar;

int out_of_memory(struct error *err)
{
    return ERROR_WITH(err, ENOMEM, "unavailable", "the sidecar is out of memory");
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
