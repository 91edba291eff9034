#include <limits.h>
#include <string.h>

#include "policy/match/trie.h"

void node_set_init(struct node_set *set)
{
    set->items = set->room;
    set->count = 0;
    set->capacity = ARRAY_SIZE(set->room);
    set->failed = false;
}

void node_set_free(struct node_set *set)
{
    if (set->items != set->room)
        free(set->items);
    node_set_init(set);
}

static bool enlarge(struct node_set *set)
{
    uint32_t *items = reallocarray(NULL, set->capacity * 2, sizeof *items);
    set->failed |= !items;
    if (!items)
        return false;
    memcpy(items, set->items, set->count * sizeof *items);
    if (set->items != set->room)
        free(set->items);
    set->items = items;
    set->capacity *= 2;
    return true;
}

static inline void add(struct node_set *set, uint32_t node)
{
    if (set->count < set->capacity || enlarge(set))
        set->items[set->count++] = node;
}

static int compare_nodes(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

void node_set_sort(struct node_set *set)
{
    if (set->count < 2)
        return;
    qsort(set->items, set->count, sizeof *set->items, compare_nodes);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++)
        if (set->items[i] != set->items[kept - 1])
            set->items[kept++] = set->items[i];
    set->count = kept;
}

static void enter_directory(const struct automaton *automaton, uint32_t node, struct node_set *out)
{
    const struct trie_node *entered = &automaton->nodes[node];
    if (entered->has_literals || entered->star || entered->wild || entered->above_rule)
        add(out, node);
    if (entered->has_directories)
        add(out, *trie_edge(automaton, node, TOKEN_DIRECTORIES));
}

void automaton_start(const struct automaton *automaton, unsigned scope, struct node_set *out)
{
    out->count = 0;
    enter_directory(automaton, trie_root(0), out);
    if (scope)
        enter_directory(automaton, trie_root(scope), out);
    node_set_sort(out);
}

/*
 * The walk through one name. A star, once reached, stays active to the name's end. Every other node
 * has one way in, so only stars can be reached twice.
 */
struct walk {
    const struct automaton *automaton;
    struct node_set stars, halves[2], *next;
    unsigned char *is_star; /* a bit for each node, once there are too many stars to search */
};

static bool mark_star(struct walk *walk, uint32_t star)
{
    unsigned char *byte = &walk->is_star[star / CHAR_BIT], bit = 1U << star % CHAR_BIT;
    bool known = *byte & bit;
    *byte |= bit;
    return known;
}

static void reach_star(struct walk *walk, uint32_t star)
{
    struct node_set *stars = &walk->stars;
    if (!walk->is_star && stars->count == ARRAY_SIZE(stars->room)) {
        walk->is_star = calloc(walk->automaton->node_count / CHAR_BIT + 1, 1);
        for (size_t i = 0; walk->is_star && i < stars->count; i++)
            mark_star(walk, stars->items[i]);
    }
    if (walk->is_star && mark_star(walk, star))
        return;
    for (size_t i = 0; !walk->is_star && i < stars->count; i++)
        if (stars->items[i] == star)
            return;
    add(stars, star);
}

static inline void reach(struct walk *walk, uint32_t node)
{
    add(walk->next, node);
    if (walk->automaton->nodes[node].star)
        reach_star(walk, walk->automaton->nodes[node].star);
}

static inline void consume(struct walk *walk, uint32_t node, const uint32_t *spellings,
                           size_t count)
{
    const struct automaton *automaton = walk->automaton;
    const struct trie_node *nodes = automaton->nodes;
    for (size_t i = 0; nodes[node].has_literals && i < count; i++) {
        uint32_t child = *trie_edge(automaton, node, spellings[i]);
        if (child)
            reach(walk, child);
    }
    for (uint32_t child = nodes[node].wild; child; child = nodes[child].next_wild)
        if (nodes[child].token == TOKEN_ANY ||
            pattern_set_has(automaton->sets[nodes[child].token - TOKEN_BAD], spellings, count))
            reach(walk, child);
}

/* For each list and level, the last rule that matched, counted from 1. */
typedef uint32_t last_rules[LIST_KINDS][VERDICT_HIDE + 1];

static void finish(const struct automaton *automaton, const struct node_set *ends, unsigned flags,
                   last_rules last, struct node_set *below)
{
    for (size_t i = 0; i < ends->count; i++) {
        const struct trie_node *node = &automaton->nodes[ends->items[i]];
        for (uint32_t at = node->ending; at; at = automaton->endings[at - 1].next) {
            const struct rule *rule = &automaton->rules[at - 1];
            if ((!automaton->endings[at - 1].dir_only || (flags & JUDGE_DIR)) &&
                at > last[rule->list][rule->level])
                last[rule->list][rule->level] = at;
        }
        uint32_t slash = node->has_literals ? *trie_edge(automaton, ends->items[i], '/') : 0;
        if (slash)
            enter_directory(automaton, slash, below);
    }
}

static bool walk_name(const struct automaton *automaton, const uint32_t *from, size_t count,
                      const char *name, unsigned flags, last_rules last, struct node_set *below)
{
    struct walk walk;
    walk.automaton = automaton;
    walk.is_star = NULL;
    walk.next = &walk.halves[0];
    node_set_init(&walk.stars);
    node_set_init(&walk.halves[0]);
    node_set_init(&walk.halves[1]);
    for (size_t i = 0; i < count; i++)
        reach(&walk, from[i]);

    while (*name && (walk.next->count || walk.stars.count)) {
        uint32_t spellings[FOLD_SPELLINGS_MAX] = {character_next(&name)};
        size_t ways = flags & JUDGE_FOLD ? fold_spellings(spellings[0], spellings) : 1;
        const struct node_set *now = walk.next;
        walk.next = &walk.halves[now == walk.halves];
        walk.next->count = 0;
        size_t stars = walk.stars.count;
        for (size_t i = 0; i < now->count; i++)
            consume(&walk, now->items[i], spellings, ways);
        for (size_t i = 0; i < stars; i++)
            consume(&walk, walk.stars.items[i], spellings, ways);
    }
    finish(automaton, walk.next, flags, last, below);
    finish(automaton, &walk.stars, flags, last, below);

    bool failed = walk.stars.failed || walk.halves[0].failed || walk.halves[1].failed;
    node_set_free(&walk.stars);
    node_set_free(&walk.halves[0]);
    node_set_free(&walk.halves[1]);
    free(walk.is_star);
    return !failed;
}

static const struct rule *strictest(const struct automaton *automaton, last_rules last)
{
    for (int level = VERDICT_HIDE; level > VERDICT_WRITE; level--)
        for (int list = 0; list < LIST_KINDS; list++)
            if (last[list][level] && !automaton->endings[last[list][level] - 1].negated)
                return &automaton->rules[last[list][level] - 1];
    return NULL;
}

int automaton_step(const struct automaton *automaton, const uint32_t *from, size_t count,
                   const char *name, unsigned flags, struct match *match, struct node_set *below)
{
    last_rules last = {0};
    below->count = 0;
    bool good = walk_name(automaton, from, count, name, flags, last, below);
    if (flags & JUDGE_FOLD) {
        autofree char *simple = malloc(strlen(name) + 1);
        good = good && simple;
        if (good && fold_simplify(name, simple))
            good = walk_name(automaton, from, count, simple, flags, last, below);
    }
    for (size_t i = 0; i < count; i++)
        if (automaton->nodes[from[i]].token == TOKEN_DIRECTORIES)
            add(below, from[i]);

    *match = (struct match){strictest(automaton, last)};
    for (size_t i = 0; i < below->count; i++)
        match->above_rule |= automaton->nodes[below->items[i]].above_rule;
    return good && !below->failed ? 0 : -ENOMEM;
}
