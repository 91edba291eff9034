#include "policy/match/judge.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"
#include "policy/match/need.h"

enum {
    /* Enough for every directory that 10,000 patterns can name. Past it, new states fail. */
    STATE_BYTES_MAX = 32 << 20,
    BRANCH_BITS = 2,
};

/* States form a hash trie that only grows, so finding and adding one needs no lock. */
struct judge_state {
    struct judge_state *_Atomic branches[1 << BRANCH_BITS];
    struct inherited inherited;
    size_t count;
    uint32_t nodes[];
};

/*
 * Once the path tree has nothing below a directory, only its access matters, and not which entries
 * granted it. Forgetting those lets directories with equal access share one state.
 */
static struct inherited canonical(struct inherited inherited)
{
    static const struct policy_mount mounts[] = {
        {.access = ACCESS_NONE}, {.access = ACCESS_READ}, {.access = ACCESS_WRITE}};
    static const struct policy_allow all = {.access = ACCESS_WRITE};
    if (inherited.known && (inherited.known->child_count || inherited.known->prefix_protection))
        return inherited;
    inherited.known = NULL;
    inherited.grants = (struct grants){&mounts[grants_access(&inherited.grants)], &all, &all};
    return inherited;
}

static bool is_state(const struct judge_state *state, const struct inherited *inherited,
                     const struct node_set *nodes)
{
    const struct inherited *own = &state->inherited;
    return own->known == inherited->known && own->grants.mount == inherited->grants.mount &&
           own->restriction == inherited->restriction && own->approved == inherited->approved &&
           state->count == nodes->count &&
           memcmp(state->nodes, nodes->items, nodes->count * sizeof *nodes->items) == 0;
}

static struct judge_state *new_state(struct judge *judge, const struct inherited *inherited,
                                     const struct node_set *nodes)
{
    size_t bytes = nodes->count * sizeof *nodes->items, size = sizeof(struct judge_state) + bytes;
    struct judge_state *state = judge->state_bytes < STATE_BYTES_MAX ? calloc(1, size) : NULL;
    if (!state)
        return NULL;
    judge->state_bytes += size;
    state->inherited = *inherited;
    state->count = nodes->count;
    memcpy(state->nodes, nodes->items, bytes);
    return state;
}

static const struct judge_state *intern(struct judge *judge, const struct inherited *inherited,
                                        const struct node_set *nodes)
{
    uint64_t salt = (uintptr_t)inherited->known + inherited->restriction;
    uint64_t hash = hash_keyed(salt, nodes->items, nodes->count * sizeof *nodes->items);
    autofree struct judge_state *fresh = NULL;
    struct judge_state *state = judge->root;
    for (; !is_state(state, inherited, nodes); hash <<= BRANCH_BITS) {
        struct judge_state *_Atomic *branch = &state->branches[hash >> (64 - BRANCH_BITS)];
        if ((state = atomic_load(branch)))
            continue;
        if (!fresh && !(fresh = new_state(judge, inherited, nodes)))
            return NULL;
        if (atomic_compare_exchange_strong(branch, &state, fresh))
            return steal_pointer(&fresh);
    }
    return state;
}

static void free_states(struct judge_state *state)
{
    for (size_t i = 0; state && i < ARRAY_SIZE(state->branches); i++)
        free_states(state->branches[i]);
    free(state);
}

/* A restriction only ever gets stricter on the way down. */
static void restrict_walk(struct path_walk *walk, const struct policy_rule *rule,
                          const struct protection *protection)
{
    enum verdict_level level = rule ? rule->level : protection ? protection->level : VERDICT_WRITE;
    if (!verdict_is_stricter(level, walk->inherited.restriction))
        return;
    walk->inherited.restriction = level;
    walk->rule = rule;
    walk->protection = protection;
}

/* Applies the mount, allowlist entries and protections that the path tree has for `name`. */
static void enter_known_path(struct path_walk *walk, const char *name, unsigned flags)
{
    static const struct protection shadowed = {"", VERDICT_DENY, "what a nested mount covers"};
    struct inherited *inherited = &walk->inherited;
    const struct known_path *dir = inherited->known;
    if (dir->prefix_protection && text_starts_with(name, dir->prefix_protection->prefix))
        restrict_walk(walk, NULL, dir->prefix_protection);
    const struct known_path *known = inherited->known =
        path_tree_child(dir, name, flags & JUDGE_FOLD);
    if (!known)
        return;
    grants_enter(&inherited->grants, known);
    inherited->approved |= known->approved;
    restrict_walk(walk, NULL, known->protection);
    /* Another spelling of a mount point would reach the files that the mount covers. */
    if (known->mount && strcmp(name, known->name) != 0)
        restrict_walk(walk, NULL, &shadowed);
    /* A sandbox has to find each mount in order to bind it. */
    if (known->mount && walk->protection && inherited->restriction == VERDICT_HIDE)
        inherited->restriction = VERDICT_DENY;
}

/* The stricter of what the grants give and what the restriction leaves. */
static enum verdict_level level_of(const struct inherited *inherited, unsigned flags)
{
    static const enum verdict_level levels[] = {
        [ACCESS_NONE] = VERDICT_DENY, [ACCESS_READ] = VERDICT_READ, [ACCESS_WRITE] = VERDICT_WRITE};
    enum verdict_level level = levels[grants_access(&inherited->grants)];
    if (level == VERDICT_DENY && inherited->known && inherited->known->passage &&
        (flags & JUDGE_DIR))
        level = VERDICT_PASSAGE;
    bool lifted = inherited->restriction == VERDICT_ASK && inherited->approved;
    return lifted ? level : verdict_stricter(level, inherited->restriction);
}

/* Makes the name read-only. Its guard counts only if nothing else keeps a session from writing. */
static void apply_guards(struct path_walk *walk, const struct policy_rule *rule,
                         const struct protection *protection, unsigned flags)
{
    bool is_mount = walk->inherited.known && walk->inherited.known->mount;
    if (walk->verdict.level == VERDICT_WRITE && !(flags & JUDGE_DIR) && !is_mount)
        walk->verdict.guard = MAX(rule ? rule->guard : 0, protection ? protection->guard : 0);
    restrict_walk(walk, NULL, protection);
    restrict_walk(walk, rule, NULL);
    walk->verdict.level = level_of(&walk->inherited, flags);
}

/* The built-in policy serves a project of any name, unless the owner has spelt out its path. */
static bool holds_at(const struct known_path *known, const struct policy_rule *rule)
{
    return rule && (!known || !known->ignores_rules ||
                    (*rule->pattern == '/' && (rule->line || rule->origin)));
}

/*
 * Judges `name` in the directory that `walk` has reached. Every verdict is made here. `from` has
 * the directory's automaton nodes, and `below` gets those of `name`.
 */
static void advance(const struct judge *judge, struct path_walk *walk, const uint32_t *from,
                    size_t count, const char *name, unsigned flags, struct node_set *below)
{
    struct rule_match match;
    int result = automaton_step(judge->automaton, from, count, name, flags, &match, below);
    if (result == 0 && walk->inherited.known)
        enter_known_path(walk, name, flags);
    const struct known_path *known = walk->inherited.known;
    if (known && known->mount) {
        node_set_add_all(below, &judge->source_nodes);
        restrict_walk(walk, judge->source_rule, NULL);
    }
    if (result < 0 || below->failed) {
        walk->failed = true;
        walk->verdict = (struct verdict){VERDICT_HIDE, true, true};
        return;
    }
    if (holds_at(known, match.rule))
        restrict_walk(walk, match.rule, NULL);
    walk->verdict = (struct verdict){
        .level = level_of(&walk->inherited, flags),
        .immovable = known && known->immovable_for,
        .above_rule = match.above_rule || (known && known->above_rule),
    };
    if (match.guarding || (known && known->guarding))
        apply_guards(walk, holds_at(known, match.guarding) ? match.guarding : NULL,
                     known ? known->guarding : NULL, flags);
}

int judge_step(struct judge *judge, const struct judge_state *dir, const char *name, unsigned flags,
               struct verdict *verdict, const struct judge_state **child)
{
    autonodes struct node_set below;
    node_set_init(&below);
    struct path_walk walk = {.inherited = dir->inherited};
    advance(judge, &walk, dir->nodes, dir->count, name, flags, &below);
    *verdict = walk.verdict;
    if (!child || !(flags & JUDGE_DIR))
        return 0;
    if (walk.failed)
        return -ENOMEM;

    /* Nothing below a denied or hidden directory can be allowed again. */
    if (!verdict_allows(verdict->level, NEED_READ)) {
        walk.inherited = (struct inherited){.restriction = verdict->level};
        below.count = 0;
    }
    node_set_sort(&below);
    struct inherited inherited = canonical(walk.inherited);
    *child = is_state(dir, &inherited, &below) ? dir : intern(judge, &inherited, &below);
    return *child ? 0 : -ENOMEM;
}

void judge_walk(struct judge *judge, const char *path, unsigned flags, struct path_walk *walk)
{
    *walk = (struct path_walk){judge->root->inherited, {VERDICT_PASSAGE, true, true}};
    autonodes struct node_set even, odd;
    node_set_init(&even);
    node_set_init(&odd);
    autofree char *copy = strdup(path);
    if (!copy) {
        walk->failed = true;
        walk->verdict.level = VERDICT_HIDE;
        return;
    }
    const uint32_t *from = judge->root->nodes;
    size_t count = judge->root->count;
    char *rest, *name = strtok_r(copy, "/", &rest);
    while (name && verdict_allows(walk->verdict.level, NEED_READ)) {
        char *next = strtok_r(NULL, "/", &rest);
        struct node_set *below = from == even.items ? &odd : &even;
        enum verdict_level before = walk->inherited.restriction;
        advance(judge, walk, from, count, name, next ? flags | JUDGE_DIR : flags, below);
        if (walk->inherited.restriction != before)
            walk->restricted_length = (size_t)(name - copy) + strlen(name);
        node_set_sort(below);
        from = below->items;
        count = below->count;
        name = next;
    }
}

struct verdict judge_path(struct judge *judge, const char *path, unsigned flags)
{
    struct path_walk walk;
    judge_walk(judge, path, flags, &walk);
    return walk.verdict;
}

const struct judge_state *judge_root(struct judge *judge)
{
    return judge->root;
}

/* Matches the rules along the real path of `extra`, so that they hold under its other name too. */
static bool match_source(struct judge *judge, const struct policy_mount *extra,
                         const struct node_set *start)
{
    autofree char *copy = strdup(extra->source);
    struct node_set *nodes = &judge->source_nodes;
    node_set_add_all(nodes, start);
    char *rest, *name = copy ? strtok_r(copy, "/", &rest) : NULL;
    while (name) {
        char *next = strtok_r(NULL, "/", &rest);
        autonodes struct node_set below;
        node_set_init(&below);
        struct rule_match match;
        if (automaton_step(judge->automaton, nodes->items, nodes->count, name,
                           next || !extra->source_is_file ? JUDGE_DIR : 0, &match, &below) < 0)
            return false;
        if (match.rule && (!judge->source_rule ||
                           verdict_is_stricter(match.rule->level, judge->source_rule->level)))
            judge->source_rule = match.rule;
        node_set_sort(&below);
        nodes->count = 0;
        node_set_add_all(nodes, &below);
        name = next;
    }
    return copy && !nodes->failed;
}

static bool compile(struct judge *judge, const struct judge_settings *settings)
{
    judge->session =
        arena_text(&judge->arena, settings->session ? settings->session : judge->profile->name);
    judge->automaton = policy_automaton(judge->policy);
    judge->tree = path_tree_build(&judge->arena, judge->policy, judge->profile, settings);
    if (!judge->automaton || !judge->tree)
        return false;

    autonodes struct node_set nodes;
    node_set_init(&nodes);
    automaton_start(judge->automaton, 1 + (judge->profile - judge->policy->public.profiles),
                    &nodes);
    const struct policy_mount *extra = settings->extra;
    if (extra && extra->source && strcmp(extra->source, extra->path) != 0 &&
        !match_source(judge, extra, &nodes))
        return false;
    struct inherited inherited = {.known = judge->tree, .restriction = VERDICT_WRITE};
    grants_enter(&inherited.grants, judge->tree);
    judge->root = new_state(judge, &inherited, &nodes);
    return judge->root != NULL;
}

struct judge *judge_new(struct policy *policy, const struct judge_settings *settings,
                        struct error *err)
{
    const struct policy_profile *profile =
        policy_choose_profile(policy, settings->profile, NULL, err);
    if (!profile)
        return NULL;
    struct judge *judge = calloc(1, sizeof *judge);
    if (judge) {
        judge->policy = policy_data(policy_ref(policy));
        judge->profile = profile;
        node_set_init(&judge->source_nodes);
    }
    if (judge && compile(judge, settings))
        return judge;
    judge_free(judge);
    error_fill_system(err, ENOMEM, "cannot compile profile %s", profile->name);
    return NULL;
}

void judge_free(struct judge *judge)
{
    if (!judge)
        return;
    free_states(judge->root);
    node_set_free(&judge->source_nodes);
    arena_free(&judge->arena);
    policy_unref(&judge->policy->public);
    free(judge);
}
