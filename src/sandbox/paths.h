/* What the paths inside a sandbox are used for. They are normalized. */
#pragma once

#include "sandbox/spec.h"

/* The host's directories that every sandbox has. It ends with NULL. */
extern const char *const paths_system_dirs[];

/* The path that a sandbox needs for itself and that `path` is in or above; or NULL. */
const char *paths_find_reserved(const char *path);
/* Whether it lies in a mount, or in a --read or --write path. */
bool paths_is_taken(const struct launch_spec *spec, const char *path);
bool paths_is_the_systems(const char *path);
/* Where the sandbox has the session's home: at $HOME if that fits. The caller frees it. */
char *paths_choose_home(const struct launch_spec *spec);
