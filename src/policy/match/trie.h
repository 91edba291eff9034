/* The automaton's internals, shared by the code that builds it and the code that runs it. */
#pragma once

#include "policy/match/automaton.h"
#include "policy/parse/pattern.h"

/* Nodes are numbered from 1; 0 is none. */
struct trie_node {
    uint32_t parent;
    uint32_t token;          /* on the edge from the parent; TOKEN_BAD plus n for the nth set */
    uint32_t star;           /* its TOKEN_STAR child */
    uint32_t wild;           /* the first of its TOKEN_ANY and set children */
    uint32_t next_wild;      /* the next one with the same parent */
    uint32_t first_end : 29; /* the first of the rules that end here, counted from 1 */
    bool has_literals : 1;
    bool has_directories : 1; /* a TOKEN_DIRECTORIES child */
    bool above_rule : 1;
};

struct rule_end {
    uint32_t next; /* at the same node, counted from 1 */
    bool negated, dir_only;
};

struct automaton {
    const struct policy_rule *rules;
    struct rule_end *rule_ends; /* one for each rule */
    struct trie_node *nodes;
    uint32_t node_count, node_capacity;
    uint32_t *edges; /* children by parent and token, with open addressing */
    unsigned edge_bits;
    const char **sets;
};

static inline uint32_t trie_root(unsigned scope)
{
    return 1 + scope;
}

/* Where the edge is, or else the empty slot where it belongs. */
static inline uint32_t *trie_edge(const struct automaton *automaton, uint32_t parent,
                                  uint32_t token)
{
    uint64_t key = ((uint64_t)token << 32 | parent) * 0x9e3779b97f4a7c15;
    size_t mask = ((size_t)1 << automaton->edge_bits) - 1;
    for (size_t slot = key >> (64 - automaton->edge_bits);; slot++) {
        uint32_t *edge = &automaton->edges[slot & mask];
        const struct trie_node *child = &automaton->nodes[*edge];
        if (!*edge || (child->parent == parent && child->token == token))
            return edge;
    }
}
