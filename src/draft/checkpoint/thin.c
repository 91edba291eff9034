#include "draft/checkpoint/thin.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/number.h"
#include "base/tree.h"
#include "draft/checkpoint/needed.h"

#define CHARGED "../checkpoints.size"

enum {
    AUTOMATIC_MAX = 60,
    RECENT = 20, /* so many are never thinned out */
};

static int add_state(struct history *history, const json_t *state, struct needed *needed)
{
    struct extent uses = history_uses(state);
    /* Without its counts, all that the state needs would be removed. */
    return state && !uses.length && history_root(state).content.length
               ? -EIO
               : needed_add(needed, &history->packs, uses);
}

static int find_needed(struct history *history, bool only_asked, struct needed *needed,
                       struct error *err)
{
    int result =
        only_asked ? 0 : add_state(history, json_object_get(history->list, "head"), needed);
    size_t index;
    const json_t *item;
    json_array_foreach (history_items(history), index, item) {
        if (result == 0 && !(only_asked && history_is_automatic(item)))
            result = add_state(history, item, needed);
    }
    return result < 0
               ? error_system(err, result, "cannot read the checkpoints in %s", history->path)
               : 0;
}

static bool has_pin(const json_t *state, const char *name)
{
    size_t index;
    const json_t *pin;
    json_array_foreach (json_object_get(state, "pins"), index, pin) {
        if (strcmp(json_string_value(pin) ?: "", name) == 0)
            return true;
    }
    return false;
}

static int sweep_pins(const struct history *history)
{
    autodir struct dir list = dir_open(history->dir, HISTORY_PINS);
    int result = 0;
    EACH_DIR_ENTRY (entry, &list) {
        bool is_needed = has_pin(json_object_get(history->list, "head"), entry->d_name);
        for (size_t i = 0; !is_needed && i < json_array_size(history_items(history)); i++)
            is_needed = has_pin(json_array_get(history_items(history), i), entry->d_name);
        result = result ?: is_needed ? 0 : tree_remove(list.fd, entry->d_name);
    }
    return result ?: list.error;
}

/* Adds up the packs that are not needed. One that another session shares frees nothing. */
static int visit_packs(const struct history *history, const struct needed *needed, bool removes,
                       uint64_t *bytes)
{
    autodir struct dir list = dir_open(history->packs.dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        uint64_t id;
        struct stat st;
        if (number_parse(entry->d_name, 16, UINT64_MAX, &id) == 0 && needed_has(needed, id))
            continue;
        if (removes ? unlinkat(list.fd, entry->d_name, 0) : fstatat(list.fd, entry->d_name, &st, 0))
            return -errno;
        *bytes += !removes && st.st_nlink == 1 ? (uint64_t)st.st_size : 0;
    }
    return list.error;
}

int thin_measure(struct history *history, uint64_t *bytes, struct error *err)
{
    NEEDED(needed);
    *bytes = 0;
    int result = find_needed(history, false, &needed, err);
    if (result == 0 && (result = visit_packs(history, &needed, false, bytes)) < 0)
        return error_system(err, result, "cannot read the checkpoints in %s", history->path);
    return result;
}

int thin_sweep(struct history *history, struct error *err)
{
    NEEDED(needed);
    int result = history_reload(history, err) ?: find_needed(history, false, &needed, err);
    if (result < 0)
        return result;
    packs_abandon(&history->packs);
    autodir struct dir list = dir_open(history->dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        /* What a kill left of an attempt to store the list. */
        if (text_starts_with(entry->d_name, HISTORY_LIST "."))
            unlinkat(list.fd, entry->d_name, 0);
    }
    result = visit_packs(history, &needed, true, &(uint64_t){0}) ?: sweep_pins(history);
    if (result < 0)
        return error_system(err, result, "cannot remove old checkpoints in %s", history->path);
    history_end_change(history);
    return 0;
}

/* Of the oldest `count` automatic checkpoints, drops all, or every other one but the current. */
static void drop_oldest(struct history *history, size_t count, bool all)
{
    json_t *items = history_items(history);
    const json_t *current = history_current(history);
    for (size_t i = 0, seen = 0; seen < count && i < json_array_size(items);) {
        const json_t *item = json_array_get(items, i);
        bool is_automatic = history_is_automatic(item);
        seen += is_automatic;
        if (is_automatic && (all || (seen % 2 == 0 && item != current)))
            json_array_remove(items, i);
        else
            i++;
    }
}

/* Each round halves the older ones again, so the gaps between them grow with their age. */
bool thin_by_count(struct history *history)
{
    size_t count = history_count(history, true);
    if (count > AUTOMATIC_MAX)
        drop_oldest(history, count - RECENT, false);
    return count > AUTOMATIC_MAX;
}

static uint64_t charged_bytes(const struct history *history)
{
    struct stat st;
    return fstatat(history->dir, CHARGED, &st, 0) == 0 ? (uint64_t)st.st_size : 0;
}

static uint64_t stored_bytes(const struct history *history)
{
    uint64_t bytes = 0;
    autodir struct dir list = dir_open(history->packs.dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        struct stat st;
        bytes += fstatat(list.fd, entry->d_name, &st, 0) == 0 ? (uint64_t)st.st_size : 0;
    }
    return bytes;
}

int thin_to_fit(struct history *history, uint64_t bytes, struct error *err)
{
    int result = 0;
    while (result == 0 && stored_bytes(history) > charged_bytes(history) + bytes) {
        size_t count = history_count(history, true);
        if (count == 0 && json_object_del(history->list, "head") < 0)
            break;
        /* Each round reads all that is left, so it takes several. */
        drop_oldest(history, count / 8 + 1, true);
        result = history_begin_change(history, err) ?: history_save(history, err)
                     ?: thin_sweep(history, err);
    }
    return result;
}

int thin_charge_due(struct history *history, int64_t *growth, struct error *err)
{
    NEEDED(needed);
    int result = find_needed(history, true, &needed, err);
    *growth = (int64_t)(needed_bytes(&needed, &history->packs) - charged_bytes(history));
    return result;
}

int thin_charge(struct history *history, int64_t growth, struct error *err)
{
    off_t size = (off_t)charged_bytes(history) + growth;
    autoclose int fd =
        growth ? openat(history->dir, CHARGED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (growth && (fd < 0 || ftruncate(fd, size) < 0))
        return error_system(err, errno, "cannot write beside %s", history->path);
    return 0;
}
