/* The workspace paths that one session's mounts, allowlists and protected paths name, as a tree. */
#pragma once

#include "policy/private.h"

struct place {
    const char *name;
    struct place **children; /* sorted by name */
    size_t child_count;

    const struct policy_mount *mount;
    const struct policy_allow *allow;    /* the profile's entry for this path */
    const struct policy_allow *narrowed; /* the entry from --allow */
    const struct guard *guard;           /* the strictest on this very path */
    const struct guard *names_guard;     /* one with a prefix */
    const char *pinned_by;               /* what keeps it in place, or NULL */
    bool approved;
    bool above_rule;
    bool passage; /* it can be entered without access of its own */
    bool exempt;  /* rules pass it by */
};

/* What decides a path's access before any rule: the deepest of each that covers it, or NULL. */
struct grants {
    const struct policy_mount *mount;
    const struct policy_allow *allow, *narrowed;
};

/* Lays what `place` says over what its directory had. */
void grants_enter(struct grants *grants, const struct place *place);
enum access grants_access(const struct grants *grants);

/* Everything is copied into `arena` or belongs to the policy. NULL when out of memory. */
const struct place *places_build(struct arena *arena, const struct policy_data *data,
                                 const struct policy_profile *profile,
                                 const struct judge_settings *settings);
/* The child of `dir` called `name`, or NULL. With `fold`, an exact spelling still comes first. */
const struct place *places_child(const struct place *dir, const char *name, bool fold);
