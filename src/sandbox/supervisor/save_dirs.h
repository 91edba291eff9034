/*
 * Nothing can be renamed over a mount point. So a --write file is not mounted: the daemon serves
 * the private directory that holds it, with the file in its place (daemon/gate/save.h).
 */
#pragma once

#include "sandbox/supervisor/sandbox.h"

/*
 * Has the daemon serve the host directory `storage`, which the sandbox has at `path`, with the
 * run's --write files below that. Returns its path in the view, which the caller frees; or NULL.
 */
char *save_dirs_serve(struct sandbox *box, const char *path, const char *storage,
                      struct error *err);
/* Makes a host directory for `path` that goes with the run. The caller frees its name; or NULL. */
char *save_dirs_make_storage(const struct sandbox *box, const char *path, struct error *err);
/* After the command: has each file that it removed and did not replace recorded as a denial. */
void save_dirs_finish(const struct sandbox *box);
