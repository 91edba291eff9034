/* How long the kernel may keep what it learns of a directory, and watching it for that. */
#pragma once

#include "daemon/gate/resolve.h"

/* resolve_node() for a directory whose names will be used. It is watched before it is read. */
must_check int trust_resolve_dir(const struct call *call, struct node *dir,
                                 struct judged_path *judged);
/* Finds out anew how far the directory at `judged` can be trusted, and whether it folds case. */
must_check int trust_prepare(const struct call *call, struct node *dir, struct judged_path *judged);
