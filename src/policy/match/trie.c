#include "policy/match/trie.h"

#include "base/table.h"
#include "policy/arena.h"

struct known_set {
    uint32_t token;
    UT_hash_handle hh;
};

struct compiler {
    struct automaton *automaton;
    struct known_set *known;
    struct buffer sets;
    struct arena arena;
};

/* Keeps the edge table at most half full. */
static bool grow(struct automaton *automaton)
{
    uint32_t capacity = (uint32_t)1 << automaton->edge_bits;
    struct trie_node *nodes = reallocarray(automaton->nodes, capacity, sizeof *nodes);
    if (!nodes)
        return false;
    automaton->nodes = nodes;
    automaton->node_capacity = capacity;
    free(automaton->edges);
    automaton->edges = calloc((size_t)1 << ++automaton->edge_bits, sizeof *automaton->edges);
    for (uint32_t i = 1; automaton->edges && i < automaton->node_count; i++)
        if (nodes[i].parent)
            *trie_edge(automaton, nodes[i].parent, nodes[i].token) = i;
    return automaton->edges != NULL;
}

/* The child of `parent` for `token`, which is made if need be; 0 when out of memory. */
static uint32_t follow(struct automaton *automaton, uint32_t parent, uint32_t token)
{
    if (automaton->node_count == automaton->node_capacity && !grow(automaton))
        return 0;
    uint32_t *edge = trie_edge(automaton, parent, token);
    if (*edge)
        return *edge;
    *edge = automaton->node_count++;
    struct trie_node *above = &automaton->nodes[parent], *child = &automaton->nodes[*edge];
    *child = (struct trie_node){.parent = parent, .token = token};
    if (token < CHARACTER_END) {
        above->has_literals = true;
    } else if (token == TOKEN_STAR) {
        above->star = *edge;
    } else if (token == TOKEN_DIRECTORIES) {
        above->has_directories = true;
    } else {
        child->next_wild = above->wild;
        above->wild = *edge;
    }
    return *edge;
}

/* Sets that are written alike get one token; 0 when out of memory. */
static uint32_t set_token(struct compiler *compiler, const char *set, size_t length)
{
    struct known_set *known;
    HASH_FIND(hh, compiler->known, set, length, known);
    if (!known && (known = arena_array(&compiler->arena, 1, sizeof *known))) {
        known->token = TOKEN_BAD + compiler->sets.length / sizeof set;
        buffer_append(&compiler->sets, &set, sizeof set);
        HASH_ADD_KEYPTR(hh, compiler->known, set, length, known);
    }
    return known && known->hh.tbl ? known->token : 0;
}

/* Drops an earlier rule that this one overrides everywhere, which keeps the chain short. */
static void add_rule_end(struct automaton *automaton, uint32_t node, uint32_t index)
{
    struct rule_end *added = &automaton->rule_ends[index];
    const struct policy_rule *rule = &automaton->rules[index];
    added->next = automaton->nodes[node].first_end;
    automaton->nodes[node].first_end = index + 1;
    for (uint32_t *link = &added->next; *link;) {
        struct rule_end *earlier = &automaton->rule_ends[*link - 1];
        const struct policy_rule *other = &automaton->rules[*link - 1];
        if (other->list == rule->list && other->level == rule->level &&
            earlier->dir_only == added->dir_only)
            *link = earlier->next;
        else
            link = &earlier->next;
    }
}

static bool add_rule(struct compiler *compiler, uint32_t index)
{
    struct automaton *automaton = compiler->automaton;
    const struct policy_rule *rule = &automaton->rules[index];
    if (rule->list >= LIST_MAX)
        return false;
    struct pattern_reader reader;
    pattern_open(&reader, rule->pattern);
    uint32_t node = trie_root(rule->scope), token;
    if (!reader.anchored)
        node = follow(automaton, node, TOKEN_DIRECTORIES);

    bool spelled = true; /* the current component has no wildcard */
    while (node && (token = pattern_next(&reader)) < TOKEN_END) {
        if (token == TOKEN_DIRECTORIES && automaton->nodes[node].token == token)
            continue;
        if (token == TOKEN_SET)
            token = set_token(compiler, reader.set, (size_t)(reader.at - reader.set));
        node = token ? follow(automaton, node, token) : 0;
        bool ends_name = token == '/' || token == TOKEN_DIRECTORIES;
        if (node && ends_name && !reader.negated && (rule->bars_links || (token == '/' && spelled)))
            automaton->nodes[node].above_rule = true;
        spelled = ends_name || (spelled && token < CHARACTER_END);
    }
    if (!node || reader.problem)
        return false;
    automaton->rule_ends[index] = (struct rule_end){0, reader.negated, reader.dir_only};
    add_rule_end(automaton, node, index);
    return true;
}

struct automaton *automaton_new(const struct policy_rule *rules, size_t count, unsigned scopes)
{
    struct automaton *automaton = calloc(1, sizeof *automaton);
    if (!automaton)
        return NULL;
    automaton->rules = rules;
    automaton->rule_ends = calloc(count + 1, sizeof *automaton->rule_ends);
    for (automaton->edge_bits = 8; trie_root(scopes) >> automaton->edge_bits;)
        automaton->edge_bits++;
    bool good = automaton->rule_ends && grow(automaton);
    if (good) {
        automaton->node_count = trie_root(scopes);
        memset(automaton->nodes, 0, automaton->node_count * sizeof *automaton->nodes);
    }

    struct compiler compiler = {automaton};
    for (size_t i = 0; good && i < count; i++)
        good = add_rule(&compiler, (uint32_t)i);
    HASH_CLEAR(hh, compiler.known);
    arena_free(&compiler.arena);
    automaton->sets = (void *)buffer_steal(&compiler.sets);
    if (good && automaton->sets)
        return automaton;
    automaton_free(automaton);
    return NULL;
}

void automaton_free(struct automaton *automaton)
{
    if (!automaton)
        return;
    free(automaton->rule_ends);
    free(automaton->nodes);
    free(automaton->edges);
    free(automaton->sets);
    free(automaton);
}
