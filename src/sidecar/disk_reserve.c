
#include "sidecar/disk_reserve.h"

#include <string.h>

#include "sidecar/sidecar.h"
#include "sidecar/worker.h"
#include "store/reserve.h"

static bool filling;

static void fill(void *context UNUSED)
{
    reserve_fill(sidecar.workspace.root);
}

static void after_fill(void *context UNUSED)
{
    filling = false;
}

static void prepare(bool for_work)
{
    if (!reserve_prepare(sidecar.workspace.root, for_work) || filling)
        return;
    filling = true;
    worker_submit(fill, after_fill, NULL);
}

void disk_reserve_start(void)
{
    prepare(false);
}

/*
 * Only operations that must write release reserved space. Otherwise a caller that keeps polling
 * would hand the whole reserve to whatever is filling the disk.
 */
void disk_reserve_prepare(const char *operation)
{
    /* With an idempotency key, even a request that closes something must be stored first. */
    static const char *const needs_room[] = {
        "box.acquire", "exec",          "mount.begin",       "run.begin",   "run.close",
        "run.open",    "session.close", "session.open",      "draft.apply", "draft.discard",
        "draft.undo",  "draft.update",  "checkpoint.rewind", "session.fork"};
    for (size_t i = 0; operation && i < ARRAY_SIZE(needs_room); i++)
        if (strcmp(operation, needs_room[i]) == 0)
            prepare(true);
}
