/* A list of callbacks that wait for the same outcome. */
#pragma once

#include "base/error.h"

/* `err` is NULL on success. */
typedef void outcome_fn(void *context, const struct error *err);

struct waiter;
/* On failure it calls `done` with the error. A NULL `done` is skipped. */
bool waiters_add(struct waiter **list, outcome_fn *done, void *context);
void waiters_finish(struct waiter **list, const struct error *err);
