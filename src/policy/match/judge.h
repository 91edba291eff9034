/* The judge's internals, shared by the code that reaches, explains, lints and learns verdicts. */
#pragma once

#include "policy/match/path_tree.h"

/* What a directory passes on to the names in it, apart from the patterns that it partly matches. */
struct inherited {
    const struct known_path *known; /* NULL if the path is not in the path tree */
    struct grants grants;
    enum verdict_level restriction; /* of the strictest rule or protection on the path so far */
    bool approved;                  /* the owner has lifted `ask` here or above */
};

/* A walk along a path, name by name. It stops at a directory that cannot be entered. */
struct path_walk {
    struct inherited inherited;
    struct verdict verdict;
    /* The cause of the restriction. At most one of the two is set. */
    const struct policy_rule *rule;
    const struct protection *protection;
    size_t restricted_length; /* of the part of the path that it is about; from judge_walk() */
    bool failed;              /* out of memory */
};

struct judge {
    struct policy_data *policy;
    const struct automaton *automaton;
    const struct policy_profile *profile;
    const char *session;
    const struct known_path *tree;
    /* For a --read or --write path that is a symlink: what the rules say of its real path. */
    const struct policy_rule *source_rule;
    struct node_set source_nodes;
    struct arena arena;
    struct judge_state *root; /* also the root of the hash trie in which states are interned */
    atomic_size_t state_bytes;
};

/* Like judge_path(), but also tells what decided. */
void judge_walk(struct judge *judge, const char *path, unsigned flags, struct path_walk *walk);
