/*
 * A tree of the workspace paths that a session's mounts, allowlists, approvals and protections
 * name, and of the directories above those. Rules are patterns, and are in the automaton instead.
 */
#pragma once

#include "policy/private.h"

struct known_path {
    const char *name;
    struct known_path **children; /* sorted by name */
    size_t child_count;

    const struct policy_mount *mount;
    const struct policy_allow *allow;           /* the profile's entry for this path */
    const struct policy_allow *narrowed;        /* the entry from --allow */
    const struct protection *protection;        /* the strictest one of exactly this path */
    const struct protection *guarding;          /* one with a guard, which the above never is */
    const struct protection *prefix_protection; /* for the names in it with a certain prefix */
    const char *immovable_for;                  /* why it cannot be removed or renamed, or NULL */
    bool approved;
    bool above_rule;    /* as in struct verdict */
    bool passage;       /* it can be entered and listed without access of its own */
    bool ignores_rules; /* no rule applies to this name itself */
};

/* The deepest mount and allowlist entries that cover a path. If one is NULL, there is no access. */
struct grants {
    const struct policy_mount *mount;
    const struct policy_allow *allow, *narrowed;
};

/* Replaces each of a directory's grants for which its child `known` has one of its own. */
void grants_enter(struct grants *grants, const struct known_path *known);
/* The least that any of the three gives. */
enum access grants_access(const struct grants *grants);

/* Everything is copied into `arena` or belongs to the policy. NULL when out of memory. */
const struct known_path *path_tree_build(struct arena *arena, const struct policy_data *data,
                                         const struct policy_profile *profile,
                                         const struct judge_settings *settings);
/* The child of `dir` called `name`, or NULL. With `fold`, an exact spelling still comes first. */
const struct known_path *path_tree_child(const struct known_path *dir, const char *name, bool fold);
