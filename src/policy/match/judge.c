#include "policy/match/judge.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

enum {
    /* Enough for every directory that 10,000 patterns can name. Past it, new states fail. */
    STATE_BYTES_MAX = 32 << 20,
    BRANCH_BITS = 2,
};

/* States form a hash trie that only grows, so finding and adding one needs no lock. */
struct judge_state {
    struct judge_state *_Atomic branches[1 << BRANCH_BITS];
    struct standing standing;
    size_t count;
    uint32_t nodes[];
};

/* Equal access, whichever entries grant it, must give one state. */
static struct standing canonical(struct standing standing)
{
    static const struct policy_mount mounts[] = {
        {.access = ACCESS_NONE}, {.access = ACCESS_READ}, {.access = ACCESS_WRITE}};
    static const struct policy_allow all = {.access = ACCESS_WRITE};
    if (standing.place && (standing.place->child_count || standing.place->names_guard))
        return standing;
    standing.place = NULL;
    standing.grants = (struct grants){&mounts[grants_access(&standing.grants)], &all, &all};
    return standing;
}

static bool is_state(const struct judge_state *state, const struct standing *standing,
                     const struct node_set *nodes)
{
    const struct standing *own = &state->standing;
    return own->place == standing->place && own->grants.mount == standing->grants.mount &&
           own->floor == standing->floor && own->approved == standing->approved &&
           state->count == nodes->count &&
           memcmp(state->nodes, nodes->items, nodes->count * sizeof *nodes->items) == 0;
}

static struct judge_state *new_state(struct judge *judge, const struct standing *standing,
                                     const struct node_set *nodes)
{
    size_t bytes = nodes->count * sizeof *nodes->items, size = sizeof(struct judge_state) + bytes;
    struct judge_state *state = judge->state_bytes < STATE_BYTES_MAX ? calloc(1, size) : NULL;
    if (!state)
        return NULL;
    judge->state_bytes += size;
    state->standing = *standing;
    state->count = nodes->count;
    memcpy(state->nodes, nodes->items, bytes);
    return state;
}

static const struct judge_state *intern(struct judge *judge, const struct standing *standing,
                                        const struct node_set *nodes)
{
    uint64_t salt = (uintptr_t)standing->place + standing->floor;
    uint64_t hash = hash_keyed(salt, nodes->items, nodes->count * sizeof *nodes->items);
    autofree struct judge_state *fresh = NULL;
    struct judge_state *state = judge->root;
    for (; !is_state(state, standing, nodes); hash <<= BRANCH_BITS) {
        struct judge_state *_Atomic *branch = &state->branches[hash >> (64 - BRANCH_BITS)];
        if ((state = atomic_load(branch)))
            continue;
        if (!fresh && !(fresh = new_state(judge, standing, nodes)))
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

static void raise_floor(struct trail *trail, const struct rule *rule, const struct guard *guard)
{
    enum verdict_level level = rule ? rule->level : guard ? guard->level : VERDICT_WRITE;
    if (level <= trail->standing.floor)
        return;
    trail->standing.floor = level;
    trail->rule = rule;
    trail->guard = guard;
}

static void enter_place(struct trail *trail, const char *name, unsigned flags)
{
    static const struct guard shadowed = {"", VERDICT_DENY, "what a nested mount covers"};
    struct standing *standing = &trail->standing;
    const struct place *dir = standing->place;
    if (dir->names_guard && text_starts_with(name, dir->names_guard->prefix))
        raise_floor(trail, NULL, dir->names_guard);
    const struct place *place = standing->place = places_child(dir, name, flags & JUDGE_FOLD);
    if (!place)
        return;
    grants_enter(&standing->grants, place);
    standing->approved |= place->approved;
    raise_floor(trail, NULL, place->guard);
    if (place->mount && strcmp(name, place->name) != 0)
        raise_floor(trail, NULL, &shadowed);
    /* A sandbox has to find each mount in order to bind it. */
    if (place->mount && trail->guard && standing->floor == VERDICT_HIDE)
        standing->floor = VERDICT_DENY;
}

static enum verdict_level level_of(const struct standing *standing, unsigned flags)
{
    static const enum verdict_level levels[] = {
        [ACCESS_NONE] = VERDICT_DENY, [ACCESS_READ] = VERDICT_READ, [ACCESS_WRITE] = VERDICT_WRITE};
    enum verdict_level level = levels[grants_access(&standing->grants)];
    if (level == VERDICT_DENY && standing->place && standing->place->passage && (flags & JUDGE_DIR))
        level = VERDICT_PASSAGE;
    bool lifted = standing->floor == VERDICT_ASK && standing->approved;
    return lifted ? level : MAX(level, standing->floor);
}

/* Moves `trail` from a directory with the nodes `from` to `name` in it. */
static void advance(const struct judge *judge, struct trail *trail, const uint32_t *from,
                    size_t count, const char *name, unsigned flags, struct node_set *below)
{
    struct match match;
    if (automaton_step(judge->automaton, from, count, name, flags, &match, below) < 0) {
        trail->failed = true;
        trail->verdict = (struct verdict){VERDICT_HIDE, true, true};
        return;
    }
    if (trail->standing.place)
        enter_place(trail, name, flags);
    const struct place *place = trail->standing.place;
    if (!place || !place->exempt)
        raise_floor(trail, match.rule, NULL);
    trail->verdict = (struct verdict){
        .level = level_of(&trail->standing, flags),
        .pinned = place && place->pinned_by,
        .above_rule = match.above_rule || (place && place->above_rule),
    };
}

int judge_step(struct judge *judge, const struct judge_state *dir, const char *name, unsigned flags,
               struct verdict *verdict, const struct judge_state **child)
{
    autonodes struct node_set below;
    node_set_init(&below);
    struct trail trail = {.standing = dir->standing};
    advance(judge, &trail, dir->nodes, dir->count, name, flags, &below);
    *verdict = trail.verdict;
    if (!child || !(flags & JUDGE_DIR))
        return 0;
    if (trail.failed)
        return -ENOMEM;

    if (verdict->level >= VERDICT_DENY) {
        trail.standing = (struct standing){.floor = verdict->level};
        below.count = 0;
    }
    node_set_sort(&below);
    struct standing standing = canonical(trail.standing);
    *child = is_state(dir, &standing, &below) ? dir : intern(judge, &standing, &below);
    return *child ? 0 : -ENOMEM;
}

void judge_follow(struct judge *judge, const char *path, unsigned flags, struct trail *trail)
{
    *trail = (struct trail){judge->root->standing, {VERDICT_PASSAGE, true, true}};
    autonodes struct node_set even, odd;
    node_set_init(&even);
    node_set_init(&odd);
    autofree char *copy = strdup(path);
    if (!copy) {
        trail->failed = true;
        trail->verdict.level = VERDICT_HIDE;
        return;
    }
    const uint32_t *from = judge->root->nodes;
    size_t count = judge->root->count;
    char *rest, *name = strtok_r(copy, "/", &rest);
    while (name && trail->verdict.level < VERDICT_DENY) {
        char *next = strtok_r(NULL, "/", &rest);
        struct node_set *below = from == even.items ? &odd : &even;
        advance(judge, trail, from, count, name, next ? flags | JUDGE_DIR : flags, below);
        node_set_sort(below);
        from = below->items;
        count = below->count;
        name = next;
    }
}

struct verdict judge_path(struct judge *judge, const char *path, unsigned flags)
{
    struct trail trail;
    judge_follow(judge, path, flags, &trail);
    return trail.verdict;
}

const struct judge_state *judge_root(struct judge *judge)
{
    return judge->root;
}

static bool prepare(struct judge *judge, const struct judge_settings *settings)
{
    judge->session =
        arena_text(&judge->arena, settings->session ? settings->session : judge->profile->name);
    judge->automaton = policy_automaton(judge->policy);
    judge->places = places_build(&judge->arena, judge->policy, judge->profile, settings);
    if (!judge->automaton || !judge->places)
        return false;

    autonodes struct node_set nodes;
    node_set_init(&nodes);
    automaton_start(judge->automaton, 1 + (judge->profile - judge->policy->public.profiles),
                    &nodes);
    struct standing standing = {.place = judge->places};
    grants_enter(&standing.grants, judge->places);
    judge->root = new_state(judge, &standing, &nodes);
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
    }
    if (judge && prepare(judge, settings))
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
    arena_free(&judge->arena);
    policy_unref(&judge->policy->public);
    free(judge);
}
