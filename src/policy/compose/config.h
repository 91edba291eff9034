/* The owner's config: additions to the built-in policy, for every project or for some. */
#pragma once

#include "policy/parse/loader.h"

#define CONFIG_NAME "config.yaml"

/* Where this process looks for it; or NULL. The caller frees it. */
char *config_path(void);

/*
 * Adds what it says for the project in the real directory `root`, if there is a config. A policy
 * file gets only what restricts: rules, and what presets hide.
 */
must_check int config_add(struct loader *loader, const char *root, struct error *err);
