#include "policy/preset/resolve.h"

#include <limits.h>
#include <string.h>

#include "base/dir.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/preset/search.h"

const char *preset_item_kind_name(enum preset_item_kind kind)
{
    static const char *const names[] = {
        [PRESET_SHOW] = "show", [PRESET_LINK] = "link", [PRESET_HIDE] = "hide",
        [PRESET_SKIP] = "skip", [PRESET_SET] = "set",   [PRESET_SET_WITH_PROXY] = "set-with-proxy",
        [PRESET_PASS] = "pass", [PRESET_HOST] = "host", [PRESET_QUIET_HOST] = "quiet-host",
    };
    return names[kind];
}

char *preset_item_describe(const struct preset_item *item)
{
    if (!item->detail || (item->kind == PRESET_SHOW && strcmp(item->text, item->detail) == 0))
        return strdup(item->text);
    const char *between = item->kind <= PRESET_LINK   ? " -> "
                          : item->kind == PRESET_SKIP ? ": "
                                                      : "=";
    return text_format("%s%s%s", item->text, between, item->detail);
}

static struct preset_item *items_of(const struct buffer *list, size_t *count)
{
    *count = list->length / sizeof(struct preset_item);
    return (void *)list->data;
}

static void distrust(struct preset_search *search, const char *path)
{
    const char *copy = arena_text(&search->loader.arena, path);
    if (copy)
        buffer_append(&search->untrusted, &copy, sizeof copy);
}

static int distrust_mount(void *context, const struct mount_entry *entry)
{
    if (strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0)
        distrust(context, entry->point);
    return 0;
}

static void add_names(struct preset_search *search, enum preset_item_kind kind,
                      const struct preset_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        preset_search_add(search, kind, loader_format(&search->loader, "%s", list->items[i]), NULL,
                          list->lines[i]);
}

/* A value that starts like a path is expanded like one, or left out for want of its variable. */
static void add_variables(struct preset_search *search, enum preset_item_kind kind,
                          const struct preset_list *list)
{
    struct loader *loader = &search->loader;
    for (size_t i = 0; i < list->count; i++) {
        const char *entry = list->items[i], *value = strchr(entry, '=') + 1;
        const char *rest, *start = preset_path_start(value, &rest);
        if (rest != value && !start)
            continue;
        preset_search_add(
            search, kind, loader_format(loader, "%.*s", (int)(value - 1 - entry), entry),
            loader_format(loader, "%s%s", rest == value ? "" : start, rest), list->lines[i]);
    }
}

static int add_preset(struct preset_search *search, const char *name, struct error *err)
{
    autopreset struct preset *preset = preset_load(name, err);
    if (!preset)
        return error_value(err->number);
    struct preset lasting = *preset;
    lasting.file = loader_format(&search->loader, "%s", preset->file);
    search->preset = &lasting;
    preset_search_paths(search);
    add_variables(search, PRESET_SET, &preset->env_set);
    add_variables(search, PRESET_SET_WITH_PROXY, &preset->env_proxy);
    add_names(search, PRESET_PASS, &preset->env_pass);
    add_names(search, PRESET_HOST, &preset->host_list);
    add_names(search, PRESET_QUIET_HOST, &preset->quiet_list);
    search->preset = NULL;
    return 0;
}

static bool is_placed(const struct preset_item *item)
{
    return item->kind == PRESET_SHOW || item->kind == PRESET_LINK;
}

enum hidden {
    HIDDEN_NOT,
    HIDDEN_IN_PART,
    HIDDEN_WHOLE,
};

static enum hidden how_hidden(const struct preset_search *search, const char *real)
{
    size_t count;
    const struct preset_item *items = items_of(&search->found, &count);
    enum hidden result = HIDDEN_NOT;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind == PRESET_HIDE && path_below(real, items[i].text))
            return HIDDEN_WHOLE;
        if (items[i].kind == PRESET_HIDE && path_below(items[i].text, real))
            result = HIDDEN_IN_PART;
    }
    return result;
}

static void add_unhidden(struct preset_search *search, struct preset_item item, struct buffer *out);

/* Its symlinks are not followed, just as they would not be if it were shown whole. */
static void add_entries(struct preset_search *search, const struct preset_item *dir,
                        struct buffer *out)
{
    struct loader *loader = &search->loader;
    autodir struct dir listing = dir_open(AT_FDCWD, dir->detail);
    EACH_DIR_ENTRY (entry, &listing) {
        struct preset_item item = *dir;
        item.text = loader_join(loader, dir->text, entry->d_name);
        item.detail = loader_join(loader, dir->detail, entry->d_name);
        if (preset_search_distrusts(search, item.detail))
            continue;
        char target[PATH_MAX] = "";
        mode_t type = loader_type(loader, item.detail);
        if (type == S_IFDIR || type == S_IFREG) {
            add_unhidden(search, item, out);
        } else if (how_hidden(search, item.detail) == HIDDEN_NOT &&
                   readlink(item.detail, target, sizeof target - 1) > 0) {
            item.kind = PRESET_LINK;
            item.detail = loader_format(loader, "%s", target);
            buffer_append(out, &item, sizeof item);
        }
    }
}

static void add_unhidden(struct preset_search *search, struct preset_item item, struct buffer *out)
{
    enum hidden hidden = item.kind == PRESET_SHOW ? how_hidden(search, item.detail) : HIDDEN_NOT;
    if (hidden == HIDDEN_IN_PART)
        add_entries(search, &item, out);
    else if (hidden == HIDDEN_NOT)
        buffer_append(out, &item, sizeof item);
}

/* Paths are sorted, outer ones first. Variables and hosts keep the order of their presets. */
static int compare_items(const void *left, const void *right)
{
    const struct preset_item *a = *(const struct preset_item *const *)left;
    const struct preset_item *b = *(const struct preset_item *const *)right;
    int group_a = is_placed(a) ? 0 : (int)a->kind, group_b = is_placed(b) ? 0 : (int)b->kind;
    int order = group_a - group_b;
    if (order == 0 && a->kind <= PRESET_SKIP)
        order = strcmp(a->text, b->text) ?: (int)a->kind - (int)b->kind;
    return order ?: (a > b) - (a < b);
}

static bool is_redundant(const struct preset_items *kept, const struct preset_item *item)
{
    if (is_placed(item))
        return preset_items_cover(kept, item->text);
    const struct preset_item *last = kept->count ? &kept->items[kept->count - 1] : NULL;
    return item->kind <= PRESET_SKIP && last && last->kind == item->kind &&
           strcmp(last->text, item->text) == 0;
}

static int keep_items(const struct buffer *list, struct preset_items *out, struct error *err)
{
    size_t count;
    const struct preset_item *items = items_of(list, &count);
    autofree const struct preset_item **order = calloc(count + 1, sizeof(void *));
    struct preset_item *kept = arena_array(&out->arena, count + 1, sizeof *kept);
    if (!order || !kept)
        return error_system(err, ENOMEM, "cannot use the presets");
    for (size_t i = 0; i < count; i++)
        order[i] = &items[i];
    qsort(order, count, sizeof(void *), compare_items);
    out->items = kept;
    for (size_t i = 0; i < count; i++) {
        const struct preset_item *item = order[i];
        if (is_redundant(out, item))
            continue;
        if (is_placed(item) && out->count == PRESET_SHOWN_MAX)
            return error_set(err, E2BIG,
                             "%s:%u: the presets show more than %d paths, such as %s; name whole "
                             "directories, with no hidden file in them",
                             item->file, item->line, PRESET_SHOWN_MAX, item->text);
        kept[out->count] =
            (struct preset_item){item->kind, arena_text(&out->arena, item->text),
                                 item->detail ? arena_text(&out->arena, item->detail) : NULL,
                                 arena_text(&out->arena, item->file), item->line};
        if (out->arena.failed)
            return error_system(err, ENOMEM, "cannot use the presets");
        out->count++;
    }
    return 0;
}

static int resolve(struct preset_search *search, struct policy_strings names,
                   struct preset_items *out, struct error *err)
{
    int result = mountinfo_each(distrust_mount, search);
    if (result < 0)
        return error_system(err, result, "cannot read the mount table");
    for (size_t i = 0; i < names.count; i++)
        if ((result = add_preset(search, names.items[i], err)) < 0)
            return result;
    autobuffer struct buffer unhidden = {0};
    size_t count;
    const struct preset_item *found = items_of(&search->found, &count);
    for (size_t i = 0; i < count; i++)
        if (!is_placed(&found[i]) || !preset_path_is_system(found[i].text))
            add_unhidden(search, found[i], &unhidden);
    const struct loader *loader = &search->loader;
    if (loader->arena.failed || search->untrusted.failed || search->found.failed || unhidden.failed)
        return error_system(err, ENOMEM, "cannot use the presets");
    if (loader->failed_path)
        return error_system(err, loader->failed_error, "a preset cannot look at %s",
                            loader->failed_path);
    return keep_items(&unhidden, out, err);
}

int preset_resolve(struct policy_strings names, struct policy_strings untrusted,
                   struct preset_items *out, struct error *err)
{
    struct preset_search search = {0};
    int result = loader_begin(&search.loader, "/", NULL, err);
    for (size_t i = 0; i < untrusted.count; i++)
        distrust(&search, untrusted.items[i]);
    result = result ?: resolve(&search, names, out, err);
    loader_end(&search.loader, -ECANCELED, NULL); /* it has served only to look at the host */
    buffer_free(&search.untrusted);
    buffer_free(&search.found);
    return result;
}

void preset_items_free(struct preset_items *items)
{
    arena_free(&items->arena);
    *items = (struct preset_items){0};
}

bool preset_items_cover(const struct preset_items *items, const char *path)
{
    for (size_t i = 0; i < items->count; i++)
        if (is_placed(&items->items[i]) && path_below(path, items->items[i].text))
            return true;
    return false;
}
