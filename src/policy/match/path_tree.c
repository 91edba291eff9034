#include "policy/match/path_tree.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "policy/match/fold.h"
#include "policy/match/need.h"

static const struct policy_allow everything = {"/", ACCESS_WRITE, 0};

struct tree_builder {
    struct arena *arena;
    struct known_path *root;
};

void grants_enter(struct grants *grants, const struct known_path *known)
{
    if (known->mount)
        grants->mount = known->mount;
    if (known->allow)
        grants->allow = known->allow;
    if (known->narrowed)
        grants->narrowed = known->narrowed;
}

enum access grants_access(const struct grants *grants)
{
    if (!grants->mount || !grants->allow || !grants->narrowed)
        return ACCESS_NONE;
    return MIN(grants->mount->access, MIN(grants->allow->access, grants->narrowed->access));
}

/* Whether `dir` has the name; *index is where it is or belongs. */
static bool search(const struct known_path *dir, const char *name, size_t length, size_t *index)
{
    size_t low = 0, high = dir->child_count;
    while (low < high) {
        *index = (low + high) / 2;
        const char *other = dir->children[*index]->name;
        int order = strncmp(name, other, length);
        if (order == 0 && !other[length])
            return true;
        if (order > 0)
            low = *index + 1;
        else
            high = *index;
    }
    *index = low;
    return false;
}

const struct known_path *path_tree_child(const struct known_path *dir, const char *name, bool fold)
{
    size_t index;
    if (search(dir, name, strlen(name), &index))
        return dir->children[index];
    for (size_t i = 0; fold && i < dir->child_count; i++)
        if (fold_equal(name, dir->children[i]->name))
            return dir->children[i];
    return NULL;
}

static struct known_path *add_child(struct arena *arena, struct known_path *dir, const char *name,
                                    size_t length)
{
    size_t index, count = dir->child_count;
    if (search(dir, name, length, &index))
        return dir->children[index];
    struct known_path *child = arena_array(arena, 1, sizeof *child);
    struct known_path **children = dir->children;
    if (powerof2(count))
        children = arena_array(arena, count ? count * 2 : 1, sizeof(void *));
    if (!child || !children || !(child->name = arena_copy(arena, name, length)))
        return NULL;
    if (count) {
        memmove(children + index + 1, dir->children + index, (count - index) * sizeof(void *));
        memmove(children, dir->children, index * sizeof(void *));
    }
    dir->children = children;
    dir->child_count++;
    return children[index] = child;
}

/* Adds `path` to the tree, and gives each directory above it the flags that `above` has. */
static struct known_path *add(struct tree_builder *builder, const char *path,
                              const struct known_path *above)
{
    struct known_path *known = builder->root;
    for (size_t length; known && *(path += strspn(path, "/")); path += length) {
        known->above_rule |= above->above_rule;
        known->ignores_rules |= above->ignores_rules;
        if (!known->immovable_for)
            known->immovable_for = above->immovable_for;
        length = strcspn(path, "/");
        known = add_child(builder->arena, known, path, length);
    }
    builder->arena->failed |= !known;
    return known;
}

static void add_protection(struct tree_builder *builder, const char *path,
                           const struct protection *protection)
{
    struct known_path *known = add(
        builder, path, &(struct known_path){.immovable_for = protection->what, .above_rule = true});
    if (!known)
        return;
    known->immovable_for = protection->what;
    if (protection->prefix)
        known->prefix_protection = protection;
    else if (protection->guard)
        known->guarding = protection;
    else if (!known->protection || verdict_is_stricter(protection->level, known->protection->level))
        known->protection = protection;
}

/* Translates the protected host paths to the workspace paths at which `mount` shows them. */
static void add_protections(struct tree_builder *builder, const struct policy_data *data,
                            const struct policy_mount *mount, struct known_path *top, bool is_extra)
{
    size_t count;
    const struct protection *protections = policy_protections(data, &count);
    for (const struct protection *protection = protections; count--; protection++) {
        if (protection->level != VERDICT_WRITE && protection_covers(protection, mount->source)) {
            if (!top->protection || verdict_is_stricter(protection->level, top->protection->level))
                top->protection = protection;
        } else if (path_below(protection->path, mount->source)) {
            autofree char *path = mount_shows(mount, protection->path);
            builder->arena->failed |= !path;
            /* Under a nested mount, the path leads to other files. */
            const struct policy_mount *shown = path ? policy_find_mount(&data->public, path) : NULL;
            if (path && (shown == mount || is_extra))
                add_protection(builder, path, protection);
        }
    }
}

static void add_mount(struct tree_builder *builder, const struct policy_data *data,
                      const struct policy_mount *mount, bool is_extra)
{
    /* The built-in policy serves the directory that its user chose, even if a rule matches it. */
    struct known_path above = {.immovable_for = "a mount", .above_rule = true};
    above.ignores_rules = mount->builtin && !is_extra;
    struct known_path *known = add(builder, mount->path, &above);
    if (!known)
        return;
    known->mount = mount;
    known->immovable_for = above.immovable_for;
    known->ignores_rules = above.ignores_rules;
    if (mount->type == MOUNT_DIR && mount->source)
        add_protections(builder, data, mount, known, is_extra);
}

/* Of two entries for one path, the narrower holds. */
static void add_entry(struct tree_builder *builder, const struct policy_allow *entry, bool narrows)
{
    struct known_path above = {.above_rule = entry->access != ACCESS_WRITE};
    struct known_path *known = entry->path ? add(builder, entry->path, &above) : NULL;
    if (!known)
        return;
    const struct policy_allow **slot = narrows ? &known->narrowed : &known->allow;
    if (!*slot || entry->access < (*slot)->access)
        *slot = entry;
}

static void add_allowlists(struct tree_builder *builder, const struct policy_profile *profile,
                           const struct judge_settings *settings)
{
    if (profile->allows_all)
        builder->root->allow = &everything;
    for (size_t i = 0; i < profile->allow_count; i++)
        add_entry(builder, &profile->allow[i], false);

    if (!settings->narrowed && settings->allow_count == 0)
        builder->root->narrowed = &everything;
    struct policy_allow *copies =
        arena_array(builder->arena, settings->allow_count, sizeof *copies);
    for (size_t i = 0; copies && i < settings->allow_count; i++) {
        copies[i] = settings->allow[i];
        copies[i].path = arena_text(builder->arena, copies[i].path);
        add_entry(builder, &copies[i], true);
    }
}

/* Adds a --read or --write path as the only mount, with no allowlist. */
static void add_extra(struct tree_builder *builder, const struct policy_data *data,
                      const struct policy_mount *extra)
{
    struct policy_mount *copy = arena_array(builder->arena, 1, sizeof *copy);
    if (!copy)
        return;
    *copy = *extra;
    copy->path = arena_text(builder->arena, extra->path);
    copy->source = arena_text(builder->arena, extra->source ? extra->source : extra->path);
    builder->root->allow = builder->root->narrowed = &everything;
    if (copy->path && copy->source)
        add_mount(builder, data, copy, true);
}

/* Returns whether the session has access to `known` or to anything below it. */
static bool mark_passages(struct known_path *known, struct grants grants, bool *leads_to_mount)
{
    grants_enter(&grants, known);
    bool access_below = false, mount_below = false;
    for (size_t i = 0; i < known->child_count; i++)
        access_below |= mark_passages(known->children[i], grants, &mount_below);
    /* A `list` entry makes a passage even with nothing allowed below, unless --allow omits it. */
    access_below |= known->allow && known->allow->access == ACCESS_NONE && grants.narrowed;
    /* A mount that the session may not use can still be reached, so that it is refused by name. */
    known->passage = access_below || (mount_below && !grants.mount);
    *leads_to_mount |= mount_below || known->mount;
    return access_below || grants_access(&grants) != ACCESS_NONE;
}

const struct known_path *path_tree_build(struct arena *arena, const struct policy_data *data,
                                         const struct policy_profile *profile,
                                         const struct judge_settings *settings)
{
    struct tree_builder builder = {arena, arena_array(arena, 1, sizeof *builder.root)};
    if (!builder.root)
        return NULL;
    if (settings->extra) {
        add_extra(&builder, data, settings->extra);
    } else {
        for (size_t i = 0; i < data->public.mount_count; i++)
            add_mount(&builder, data, &data->public.mounts[i], false);
        add_allowlists(&builder, profile, settings);
    }
    for (size_t i = 0; i < settings->approved.count; i++) {
        const char *path = settings->approved.items[i];
        /* A session chooses these paths, and the tree is walked by recursion. */
        struct known_path *known =
            strlen(path) < PATH_MAX ? add(&builder, path, &(struct known_path){0}) : NULL;
        if (known)
            known->approved = true;
    }
    bool has_mounts = false;
    mark_passages(builder.root, (struct grants){0}, &has_mounts);
    builder.root->passage = true;
    return arena->failed ? NULL : builder.root;
}
