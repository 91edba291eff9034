/* What a policy protects beyond the rules that its author wrote. */
#pragma once

#include "policy/parse/loader.h"

/* The state folders and the credential files. */
void protect_own_files(struct loader *loader);
/* Adds rules for what the rules so far reach through symlinks, and pins those symlinks. */
void protect_link_targets(struct loader *loader);
