#include "policy/match/places.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "policy/match/fold.h"

static const struct policy_allow everything = {"/", ACCESS_WRITE, 0};

struct planner {
    struct arena *arena;
    struct place *root;
};

void grants_enter(struct grants *grants, const struct place *place)
{
    if (place->mount)
        grants->mount = place->mount;
    if (place->allow)
        grants->allow = place->allow;
    if (place->narrowed)
        grants->narrowed = place->narrowed;
}

enum access grants_access(const struct grants *grants)
{
    if (!grants->mount || !grants->allow || !grants->narrowed)
        return ACCESS_NONE;
    return MIN(grants->mount->access, MIN(grants->allow->access, grants->narrowed->access));
}

/* Whether `dir` has the name; *index is where it is or belongs. */
static bool search(const struct place *dir, const char *name, size_t length, size_t *index)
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

const struct place *places_child(const struct place *dir, const char *name, bool fold)
{
    size_t index;
    if (search(dir, name, strlen(name), &index))
        return dir->children[index];
    for (size_t i = 0; fold && i < dir->child_count; i++)
        if (fold_equal(name, dir->children[i]->name))
            return dir->children[i];
    return NULL;
}

static struct place *add_child(struct arena *arena, struct place *dir, const char *name,
                               size_t length)
{
    size_t index, count = dir->child_count;
    if (search(dir, name, length, &index))
        return dir->children[index];
    struct place *child = arena_array(arena, 1, sizeof *child);
    struct place **children = dir->children;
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

/* Makes the place for `path`, and lays `above` over each directory on the way. */
static struct place *add(struct planner *planner, const char *path, const struct place *above)
{
    struct place *place = planner->root;
    for (size_t length; place && *(path += strspn(path, "/")); path += length) {
        place->above_rule |= above->above_rule;
        place->exempt |= above->exempt;
        if (!place->pinned_by)
            place->pinned_by = above->pinned_by;
        length = strcspn(path, "/");
        place = add_child(planner->arena, place, path, length);
    }
    planner->arena->failed |= !place;
    return place;
}

static void add_guard(struct planner *planner, const char *path, const struct guard *guard)
{
    struct place *place =
        add(planner, path, &(struct place){.pinned_by = guard->what, .above_rule = true});
    if (!place)
        return;
    place->pinned_by = guard->what;
    if (guard->prefix)
        place->names_guard = guard;
    else if (!place->guard || guard->level > place->guard->level)
        place->guard = guard;
}

static bool covers(const struct guard *guard, const char *host_path)
{
    const char *rest = path_below(host_path, guard->path);
    return rest && guard->level > VERDICT_WRITE &&
           (!guard->prefix || strncmp(rest, guard->prefix, strlen(guard->prefix)) == 0);
}

static void add_guards(struct planner *planner, const struct policy_data *data,
                       const struct policy_mount *mount, struct place *top, bool is_extra)
{
    size_t count;
    const struct guard *guards = policy_guards(data, &count);
    for (const struct guard *guard = guards; count--; guard++) {
        if (covers(guard, mount->source)) {
            if (!top->guard || guard->level > top->guard->level)
                top->guard = guard;
        } else if (path_below(guard->path, mount->source)) {
            autofree char *path = mount_shows(mount, guard->path);
            planner->arena->failed |= !path;
            /* Under a nested mount, the path leads to other files. */
            const struct policy_mount *shown = path ? policy_find_mount(&data->public, path) : NULL;
            if (path && (shown == mount || is_extra))
                add_guard(planner, path, guard);
        }
    }
}

static void add_mount(struct planner *planner, const struct policy_data *data,
                      const struct policy_mount *mount, bool is_extra)
{
    /* The built-in policy serves a directory that its user chose, whatever that is called. */
    struct place above = {.pinned_by = "a mount", .above_rule = true};
    above.exempt = data->public.builtin && !is_extra;
    struct place *place = add(planner, mount->path, &above);
    if (!place)
        return;
    place->mount = mount;
    place->pinned_by = above.pinned_by;
    place->exempt = above.exempt;
    if (mount->type == MOUNT_DIR && mount->source)
        add_guards(planner, data, mount, place, is_extra);
}

/* Of two entries for one path, the narrower holds. */
static void add_entry(struct planner *planner, const struct policy_allow *entry, bool narrows)
{
    struct place above = {.above_rule = entry->access != ACCESS_WRITE};
    struct place *place = entry->path ? add(planner, entry->path, &above) : NULL;
    if (!place)
        return;
    const struct policy_allow **slot = narrows ? &place->narrowed : &place->allow;
    if (!*slot || entry->access < (*slot)->access)
        *slot = entry;
}

static void add_allowlists(struct planner *planner, const struct policy_profile *profile,
                           const struct judge_settings *settings)
{
    if (profile->allows_all)
        planner->root->allow = &everything;
    for (size_t i = 0; i < profile->allow_count; i++)
        add_entry(planner, &profile->allow[i], false);

    if (!settings->narrowed && settings->allow_count == 0)
        planner->root->narrowed = &everything;
    struct policy_allow *copies =
        arena_array(planner->arena, settings->allow_count, sizeof *copies);
    for (size_t i = 0; copies && i < settings->allow_count; i++) {
        copies[i] = settings->allow[i];
        copies[i].path = arena_text(planner->arena, copies[i].path);
        add_entry(planner, &copies[i], true);
    }
}

static void add_extra(struct planner *planner, const struct policy_data *data,
                      const struct policy_mount *extra)
{
    struct policy_mount *copy = arena_array(planner->arena, 1, sizeof *copy);
    if (!copy)
        return;
    *copy = *extra;
    copy->path = arena_text(planner->arena, extra->path);
    copy->source = arena_text(planner->arena, extra->source ? extra->source : extra->path);
    planner->root->allow = planner->root->narrowed = &everything;
    if (copy->path && copy->source)
        add_mount(planner, data, copy, true);
}

/* Returns whether the session has access to `place` or to anything below it. */
static bool mark_passages(struct place *place, struct grants grants, bool *leads_to_mount)
{
    grants_enter(&grants, place);
    bool access_below = false, mount_below = false;
    for (size_t i = 0; i < place->child_count; i++)
        access_below |= mark_passages(place->children[i], grants, &mount_below);
    /* An entry that says `list` is a passage for its own sake, unless --allow leaves it out. */
    access_below |= place->allow && place->allow->access == ACCESS_NONE && grants.narrowed;
    /* Even a mount that the session may not use is there, to refuse it. */
    place->passage = access_below || (mount_below && !grants.mount);
    *leads_to_mount |= mount_below || place->mount;
    return access_below || grants_access(&grants) != ACCESS_NONE;
}

const struct place *places_build(struct arena *arena, const struct policy_data *data,
                                 const struct policy_profile *profile,
                                 const struct judge_settings *settings)
{
    struct planner planner = {arena, arena_array(arena, 1, sizeof *planner.root)};
    if (!planner.root)
        return NULL;
    if (settings->extra) {
        add_extra(&planner, data, settings->extra);
    } else {
        for (size_t i = 0; i < data->public.mount_count; i++)
            add_mount(&planner, data, &data->public.mounts[i], false);
        add_allowlists(&planner, profile, settings);
    }
    for (size_t i = 0; i < settings->approved.count; i++) {
        const char *path = settings->approved.items[i];
        /* A session chooses these paths, and the tree is walked by recursion. */
        struct place *place =
            strlen(path) < PATH_MAX ? add(&planner, path, &(struct place){0}) : NULL;
        if (place)
            place->approved = true;
    }
    bool has_mounts = false;
    mark_passages(planner.root, (struct grants){0}, &has_mounts);
    planner.root->passage = true;
    return arena->failed ? NULL : planner.root;
}
