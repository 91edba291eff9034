/* Adding presets to a policy. */
#pragma once

#include "policy/parse/loader.h"

/*
 * Adds a preset's rules, and hides the files that it names. Unless `only_restrictions`, it also
 * lists the preset among the policy's, and adds its credentials. One that is there already changes
 * nothing.
 */
must_check int presets_add(struct loader *loader, const char *name, bool only_restrictions,
                           struct error *err);
