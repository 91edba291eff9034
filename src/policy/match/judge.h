/* The judge's insides, shared by its verdicts and its explanations. */
#pragma once

#include "policy/match/places.h"

/* All that a directory hands down, apart from the automaton's nodes. */
struct standing {
    const struct place *place; /* NULL once the path has left the tree of places */
    struct grants grants;
    enum verdict_level floor; /* the strictest rule or guard so far */
    bool approved;
};

/* How the walk along a path ended. It stops at a directory that cannot be entered. */
struct trail {
    struct standing standing;
    struct verdict verdict;
    const struct rule *rule; /* at most one of these two is set: what made the floor */
    const struct guard *guard;
    bool failed; /* out of memory */
};

struct judge {
    struct policy_data *policy;
    const struct automaton *automaton;
    const struct policy_profile *profile;
    const char *session;
    const struct place *places;
    struct arena arena;
    struct judge_state *root; /* also the root of the tree in which states are interned */
    atomic_size_t state_bytes;
};

void judge_follow(struct judge *judge, const char *path, unsigned flags, struct trail *trail);
