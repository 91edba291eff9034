/*
 * Finding the processes that hold a file which a reload could not take back. The daemon knows at
 * most the thread that opened it, so /proc is searched. Looking sends no request to any mount.
 * A holder is an element of the `holders` in the result of policy.reload.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

/*
 * A mapping of a file in passthrough outlasts its descriptor, and the daemon never hears of it.
 * `candidates` are holders without a process, perhaps with "shared_only". For each process that
 * maps one, a copy with its `pid` and "mapped": true is added to `holders`. Any thread may call.
 */
void holders_add_mappers(const json_t *candidates, json_t *holders);
/* Adds `pids` to each holder outside a sandbox: the processes that have the file now. */
void holders_add_pids(json_t *holders);

/*
 * The files of that device that a process has open or mapped, as {"inodes": [...], "written":
 * BOOL}. One counts as written only if `counts` accepts its path in the writer's mount namespace.
 */
json_t *holders_find_open(dev_t device, bool (*counts)(const void *context, const char *path),
                          const void *context);
