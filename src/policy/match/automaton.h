/*
 * All of a policy's patterns as one immutable trie, which is walked as a nondeterministic
 * automaton. Patterns that begin alike share nodes, so a name costs its length times the number of
 * distinct pattern beginnings that it matches, however many other patterns there are. Nothing
 * backtracks.
 */
#pragma once

#include "policy/match/verdict.h"

/*
 * Within one list and level, the last rule that matches decides. So an exception lifts no rule of
 * another list.
 */
enum rule_list {
    LIST_GLOBAL,
    LIST_PROFILE,
    LIST_FIXED,   /* added by sbxfs, such as symlinks' targets; it has no exceptions */
    LIST_SECRETS, /* the built-in policy's */
    LIST_GIT,     /* added by sbxfs for git's files */
    LIST_SHOWN,   /* exceptions to every rule that is `showable` */
    LIST_ADDED,   /* the first from policy_new_list(): each preset has one, for example */
    LIST_MAX = 128,
};

struct policy_rule {
    const char *pattern;
    const char *note; /* said in explanations instead of the pattern, or NULL */
    enum verdict_level level;
    unsigned list;
    unsigned scope; /* 0 for every session; otherwise 1 plus the profile's index */
    unsigned line;
    bool bars_links;  /* directories that its wildcards match are `above_rule` too */
    enum guard guard; /* only at VERDICT_READ */
    bool showable;    /* it is a built-in secret rule, which --show and the key `show` lift */
    /*
     * The absolute path of the config or preset that has `line`, or the flag that gave the rule, as
     * "--hide". NULL is the policy file or, if `line` is 0, sbxfs itself.
     */
    const char *origin;
};

/*
 * A set of trie nodes: how far each pattern has matched. Start it with node_set_init(), and do not
 * copy it.
 */
struct node_set {
    uint32_t *items;
    size_t count, capacity;
    bool failed;
    uint32_t inline_items[64];
};

void node_set_init(struct node_set *set);
void node_set_free(struct node_set *set);
void node_set_add_all(struct node_set *set, const struct node_set *more);
/* Puts the nodes in order, each once, so that equal sets are equal arrays. */
void node_set_sort(struct node_set *set);
#define autonodes AUTO(node_set_free)

struct automaton;

/* The patterns must be valid, and `rules` must outlast it. NULL when out of memory. */
struct automaton *automaton_new(const struct policy_rule *rules, size_t count, unsigned scopes);
void automaton_free(struct automaton *automaton); /* accepts NULL */

/* Sets `out` to the nodes of "/" under the global rules and those of `scope`. */
void automaton_start(const struct automaton *automaton, unsigned scope, struct node_set *out);

struct rule_match {
    const struct policy_rule *rule; /* the strictest that covers the name, or NULL */
    bool above_rule;
    const struct policy_rule *guarding; /* one with a guard, which `rule` never is; or NULL */
};

/*
 * Matches `name` in a directory with the nodes `from`; `flags` are judge_step()'s. Sets `below` to
 * the nodes that the name has as a directory. Fails only with -ENOMEM.
 */
must_check int automaton_step(const struct automaton *automaton, const uint32_t *from, size_t count,
                              const char *name, unsigned flags, struct rule_match *match,
                              struct node_set *below);
