/* Where the files of presets lie. */
#pragma once

#include "base/error.h"

/* The file of the preset `name`, which the caller frees; or NULL. */
char *preset_find_file(const char *name, bool *is_shipped, struct error *err);
