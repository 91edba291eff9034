#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "policy/match/need.h"
#include "policy/match/trie.h"

void node_set_init(struct node_set *set)
{
    set->items = set->inline_items;
    set->count = 0;
    set->capacity = ARRAY_SIZE(set->inline_items);
    set->failed = false;
}

void node_set_free(struct node_set *set)
{
    if (set->items != set->inline_items)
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
    if (set->items != set->inline_items)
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

void node_set_add_all(struct node_set *set, const struct node_set *more)
{
    for (size_t i = 0; i < more->count; i++)
        add(set, more->items[i]);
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

/* Adds `node`, which begins a name, and the `**` that may follow it. */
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
 * The state of matching one name. A star, once reached, stays active to the name's end. Every other
 * node has one way in, so only stars can be reached twice.
 */
struct name_scan {
    const struct automaton *automaton;
    struct node_set stars, buffers[2], *next;
    unsigned char *is_star; /* a bit for each node, once there are too many stars to search */
};

static bool mark_star(struct name_scan *scan, uint32_t star)
{
    unsigned char *byte = &scan->is_star[star / CHAR_BIT], bit = 1U << star % CHAR_BIT;
    bool known = *byte & bit;
    *byte |= bit;
    return known;
}

static void reach_star(struct name_scan *scan, uint32_t star)
{
    struct node_set *stars = &scan->stars;
    if (!scan->is_star && stars->count == ARRAY_SIZE(stars->inline_items)) {
        scan->is_star = calloc(scan->automaton->node_count / CHAR_BIT + 1, 1);
        for (size_t i = 0; scan->is_star && i < stars->count; i++)
            mark_star(scan, stars->items[i]);
    }
    if (scan->is_star && mark_star(scan, star))
        return;
    for (size_t i = 0; !scan->is_star && i < stars->count; i++)
        if (stars->items[i] == star)
            return;
    add(stars, star);
}

static inline void reach(struct name_scan *scan, uint32_t node)
{
    add(scan->next, node);
    if (scan->automaton->nodes[node].star)
        reach_star(scan, scan->automaton->nodes[node].star);
}

static inline void consume(struct name_scan *scan, uint32_t node, const uint32_t *spellings,
                           size_t count)
{
    const struct automaton *automaton = scan->automaton;
    const struct trie_node *nodes = automaton->nodes;
    for (size_t i = 0; nodes[node].has_literals && i < count; i++) {
        uint32_t child = *trie_edge(automaton, node, spellings[i]);
        if (child)
            reach(scan, child);
    }
    for (uint32_t child = nodes[node].wild; child; child = nodes[child].next_wild)
        if (nodes[child].token == TOKEN_ANY ||
            pattern_set_has(automaton->sets[nodes[child].token - TOKEN_BAD], spellings, count))
            reach(scan, child);
}

/* For each list and level that has a match, the last rule that matched. */
struct last_rules {
    size_t count;
    uint32_t indexes[LIST_MAX * (VERDICT_WRITE + 1)];
};

static void note_match(const struct automaton *automaton, struct last_rules *last, uint32_t index)
{
    const struct policy_rule *rule = &automaton->rules[index];
    for (uint32_t *known = last->indexes; known < last->indexes + last->count; known++) {
        const struct policy_rule *other = &automaton->rules[*known];
        if (other->list == rule->list && other->level == rule->level) {
            *known = MAX(*known, index);
            return;
        }
    }
    last->indexes[last->count++] = index;
}

/* Notes the rules that end at the nodes `ends`, and adds the patterns that go on to `below`. */
static void finish(const struct automaton *automaton, const struct node_set *ends, unsigned flags,
                   struct last_rules *last, struct node_set *below)
{
    for (size_t i = 0; i < ends->count; i++) {
        const struct trie_node *node = &automaton->nodes[ends->items[i]];
        for (uint32_t at = node->first_end; at; at = automaton->rule_ends[at - 1].next)
            if (!automaton->rule_ends[at - 1].dir_only || (flags & JUDGE_DIR))
                note_match(automaton, last, at - 1);
        uint32_t slash = node->has_literals ? *trie_edge(automaton, ends->items[i], '/') : 0;
        if (slash)
            enter_directory(automaton, slash, below);
    }
}

static bool scan_name(const struct automaton *automaton, const uint32_t *from, size_t count,
                      const char *name, unsigned flags, struct last_rules *last,
                      struct node_set *below)
{
    struct name_scan scan;
    scan.automaton = automaton;
    scan.is_star = NULL;
    scan.next = &scan.buffers[0];
    node_set_init(&scan.stars);
    node_set_init(&scan.buffers[0]);
    node_set_init(&scan.buffers[1]);
    for (size_t i = 0; i < count; i++)
        reach(&scan, from[i]);

    while (*name && (scan.next->count || scan.stars.count)) {
        uint32_t spellings[FOLD_SPELLINGS_MAX] = {character_next(&name)};
        size_t ways = flags & JUDGE_FOLD ? fold_spellings(spellings[0], spellings) : 1;
        const struct node_set *now = scan.next;
        scan.next = &scan.buffers[now == scan.buffers];
        scan.next->count = 0;
        size_t stars = scan.stars.count;
        for (size_t i = 0; i < now->count; i++)
            consume(&scan, now->items[i], spellings, ways);
        for (size_t i = 0; i < stars; i++)
            consume(&scan, scan.stars.items[i], spellings, ways);
    }
    finish(automaton, scan.next, flags, last, below);
    finish(automaton, &scan.stars, flags, last, below);

    bool failed = scan.stars.failed || scan.buffers[0].failed || scan.buffers[1].failed;
    node_set_free(&scan.stars);
    node_set_free(&scan.buffers[0]);
    node_set_free(&scan.buffers[1]);
    free(scan.is_star);
    return !failed;
}

/* Of two equally strict rules, the one that --show cannot lift is the one to explain. */
static bool decides_before(const struct policy_rule *a, const struct policy_rule *b)
{
    if (a->level != b->level)
        return verdict_is_stricter(a->level, b->level);
    return a->showable != b->showable ? b->showable : a->list < b->list;
}

/* The strictest of the lists' last matches that is not an exception ("!"). */
static const struct policy_rule *strictest(const struct automaton *automaton,
                                           const struct last_rules *last)
{
    bool is_shown = false;
    for (size_t i = 0; i < last->count; i++)
        is_shown |= automaton->rules[last->indexes[i]].list == LIST_SHOWN;
    const struct policy_rule *best = NULL;
    for (size_t i = 0; i < last->count; i++) {
        const struct policy_rule *rule = &automaton->rules[last->indexes[i]];
        bool is_lifted =
            automaton->rule_ends[last->indexes[i]].negated || (is_shown && rule->showable);
        if (!is_lifted && !rule->guard && (!best || decides_before(rule, best)))
            best = rule;
    }
    return best;
}

int automaton_step(const struct automaton *automaton, const uint32_t *from, size_t count,
                   const char *name, unsigned flags, struct rule_match *match,
                   struct node_set *below)
{
    struct last_rules last;
    last.count = 0;
    below->count = 0;
    bool good = scan_name(automaton, from, count, name, flags, &last, below);
    if (flags & JUDGE_FOLD) {
        autofree char *simple = malloc(strlen(name) + 1);
        good = good && simple;
        if (good && fold_simplify(name, simple))
            good = scan_name(automaton, from, count, simple, flags, &last, below);
    }
    for (size_t i = 0; i < count; i++)
        if (automaton->nodes[from[i]].token == TOKEN_DIRECTORIES)
            add(below, from[i]);

    *match = (struct rule_match){strictest(automaton, &last)};
    for (size_t i = 0; i < last.count; i++)
        if (automaton->rules[last.indexes[i]].guard)
            match->guarding = &automaton->rules[last.indexes[i]];
    for (size_t i = 0; i < below->count; i++)
        match->above_rule |= automaton->nodes[below->items[i]].above_rule;
    return good && !below->failed ? 0 : -ENOMEM;
}
