/* What a policy protects beyond the rules that its author wrote. */
#pragma once

#include "policy/parse/survey.h"

/* The state folders and the credential files. */
void protect_own_files(struct survey *survey);
/* Adds rules for what the rules so far reach through symlinks, and pins those symlinks. */
void protect_link_targets(struct survey *survey);
