#include "sidecar/waiters.h"

#include "sidecar/sidecar.h"
#include <utlist.h>

struct waiter {
    outcome_fn *done;
    void *context;
    struct waiter *prev, *next;
};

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
