/* The names that the built-in policy hides. */
#pragma once

#include "policy/parse/loader.h"

/* Adds the rules to `list`: for the whole workspace, or only below the workspace path `dir`. */
void secrets_add_rules(struct loader *loader, unsigned list, const char *dir);
/* A quick test, which is false only for a relative path that none of those rules can match. */
bool secrets_may_match(const char *path, size_t length);

/*
 * From secrets_avoid() until secrets_avoid_end(), the loader takes a secret in any source for
 * missing, and so a file that is hidden by a protection which the policy has so far.
 */
struct secret_filter {
    struct loader *loader;
    struct automaton *automaton;
    size_t protection_count;
    struct policy_rule rules[24];
};
must_check int secrets_avoid(struct secret_filter *filter, struct loader *loader);
void secrets_avoid_end(struct secret_filter *filter);
