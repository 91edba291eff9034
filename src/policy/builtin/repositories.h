/* What a mount's `protect` means for the repository that its source lies in. */
#pragma once

#include "policy/parse/loader.h"

/*
 * Protects git's files for each mount with `protects_git`. In a mount with any protection, it gives
 * a placeholder to each tracked file that the rules so far hide from every session.
 */
must_check int repositories_protect(struct loader *loader, struct error *err);
/* Only the placeholders, in place of those that the policy has. */
must_check int repositories_find_placeholders(struct loader *loader, struct error *err);
/* Whether those rules, which `automaton` has, hide a placeholder's path. Or -ENOMEM. */
must_check int placeholder_is_hidden(const struct policy *policy, const struct automaton *automaton,
                                     const struct policy_placeholder *placeholder);
