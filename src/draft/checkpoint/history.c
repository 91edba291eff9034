#include "draft/checkpoint/history.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/path.h"
#include "draft/checkpoint/needed.h"
#include "ipc/layout.h"

#define LOCK "lock"
#define UNFINISHED "unfinished"

enum {
    LIST_MAX = 64 << 20
};

static json_t *read_list(const char *dir, struct error *err)
{
    autofree char *path = dir ? path_join(dir, HISTORY_LIST) : NULL;
    autobuffer struct buffer text = {0};
    int result = path ? file_read(AT_FDCWD, path, LIST_MAX, &text) : -ENOMEM;
    autojson json_t *list =
        result == -ENOENT ? json_pack("{si si s[]}", "version", HISTORY_VERSION, "next", 1, "items")
                          : json_loadb(text.data ?: "", text.length, JSON_ALLOW_NUL, NULL);
    json_int_t version = json_get_integer(list, "version");
    if (result < 0 && result != -ENOENT)
        error_fill_system(err, result, "cannot read the list of checkpoints in %s", dir);
    else if (version > HISTORY_VERSION)
        error_fill(err, EPROTO, "",
                   "the checkpoints in %s have format %" JSON_INTEGER_FORMAT
                   ", and this sbxfs knows only %d; use the newer sbxfs that made them",
                   dir, version, HISTORY_VERSION);
    else if (version < 1 || json_get_integer(list, "next") < 1 ||
             !json_is_array(json_object_get(list, "items")))
        error_fill(err, EIO, "", "%s is damaged; to go on without these checkpoints, remove %s",
                   path, dir);
    else
        return json_incref(list);
    return NULL;
}

int history_reload(struct history *history, struct error *err)
{
    json_t *list = read_list(history->path, err);
    if (!list)
        return error_value(err->number);
    json_decref(history->list);
    history->list = list;
    return 0;
}

static int make_folder(int dir, const char *name)
{
    return mkdirat(dir, name, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

/* The session's own folder is never made here, since that would undo a close. */
static int open_folder(struct history *history, bool make, struct error *err)
{
    const char *path = history->path;
    int result = !path ? -ENOMEM : make ? make_folder(AT_FDCWD, path) : 0;
    if (result < 0 || (history->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (history->lock = openat(history->dir, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
        TEMP_FAILURE_RETRY(flock(history->lock, LOCK_EX)) < 0)
        return error_system(err, result ?: errno, "cannot open the checkpoints in %s", path);
    if ((result = history_reload(history, err)) < 0)
        return result;
    result = make_folder(history->dir, HISTORY_PACKS) ?: make_folder(history->dir, HISTORY_PINS)
                 ?: packs_open(&history->packs, history->dir, HISTORY_PACKS);
    /* A walk holds a descriptor for each level of directories. */
    file_raise_limit();
    return result < 0 ? error_system(err, result, "cannot open the checkpoints in %s", path) : 0;
}

int history_open(struct history *history, const char *workspace, uint64_t session, bool make,
                 struct error *err)
{
    history->workspace = workspace;
    history->session = session;
    history->path = layout_session(workspace, session, LAYOUT_CHECKPOINTS);
    return open_folder(history, make, err);
}

int history_open_new(struct history *history, const char *session_dir, struct error *err)
{
    history->path = path_join(session_dir, LAYOUT_CHECKPOINTS);
    return open_folder(history, true, err);
}

void history_close(struct history *history)
{
    packs_close(&history->packs);
    json_decref(steal_pointer(&history->list));
    free(steal_pointer(&history->path));
    close_fd(&history->lock);
    close_fd(&history->dir);
}

static bool is_current(const json_t *list, const json_t *item)
{
    return json_get_integer(item, "number") == json_get_integer(list, "current");
}

json_t *history_describe(const struct history *history, const json_t *item)
{
    static const char *const keys[] = {"number", "name", "time_ms", "when", "command", "files"};
    autojson json_t *shown = json_object();
    int failed = 0;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        failed |= json_object_set(shown, keys[i], json_object_get(item, keys[i]) ?: json_null());
    failed |= json_object_set_new(shown, "current", json_boolean(is_current(history->list, item)));
    return failed ? NULL : json_incref(shown);
}

json_t *history_list(const char *workspace, uint64_t session, struct error *err)
{
    autofree char *dir = layout_session(workspace, session, LAYOUT_CHECKPOINTS);
    autojson json_t *list = read_list(dir, err);
    autojson json_t *shown = list ? json_array() : NULL;
    const struct history history = {.list = list};
    size_t index;
    const json_t *item;
    json_array_foreach (history_items(&history), index, item) {
        if (json_array_append_new(shown, history_describe(&history, item)) < 0) {
            error_fill(err, ENOMEM, "", "out of memory");
            return NULL;
        }
    }
    return json_incref(shown);
}

static json_t *find(const struct history *history, json_int_t number, const char *name)
{
    size_t index;
    json_t *item;
    json_array_foreach (history_items(history), index, item) {
        const char *own = json_get_string(item, "name");
        if (name ? own && strcmp(own, name) == 0 : json_get_integer(item, "number") == number)
            return item;
    }
    return NULL;
}

json_t *history_find(const struct history *history, const char *text)
{
    int number = number_parse_int(text);
    return find(history, number, number < 0 ? text : NULL);
}

json_t *history_current(const struct history *history)
{
    return find(history, json_get_integer(history->list, "current"), NULL);
}

json_t *history_add(struct history *history, json_t *item)
{
    autojson json_t *added = item;
    json_int_t number = json_get_integer(history->list, "next");
    int failed = json_object_update_new(added, json_pack("{sI sI}", "number", number, "time_ms",
                                                         (json_int_t)clock_wall_ms()))
                     ?: json_object_update_new(history->list, json_pack("{sI sI}", "next", number + 1,
                                                                        "current", number))
                     ?: json_array_append(history_items(history), added);
    return failed ? NULL : item;
}

bool history_is_automatic(const json_t *item)
{
    return strcmp(json_get_string(item, "when") ?: "", WHEN_ASKED) != 0;
}

size_t history_count(const struct history *history, bool automatic)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(history_items(history)); i++)
        count += history_is_automatic(json_array_get(history_items(history), i)) == automatic;
    return count;
}

bool history_has_asked(const char *dir)
{
    autojson json_t *list = read_list(dir, NULL);
    return !list || history_count(&(struct history){.list = list}, false) > 0;
}

static uint64_t number_at(const json_t *array, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(array, index));
}

static struct extent get_extent(const json_t *state, const char *key)
{
    const json_t *array = json_object_get(state, key);
    return (struct extent){number_at(array, 0), number_at(array, 1), number_at(array, 2)};
}

static json_t *pack_extent(struct extent extent)
{
    return json_pack("[III]", (json_int_t)extent.pack, (json_int_t)extent.offset,
                     (json_int_t)extent.length);
}

struct saved history_root(const json_t *state)
{
    return (struct saved){"", S_IFDIR, .content = get_extent(state, "root")};
}

struct extent history_uses(const json_t *state)
{
    return get_extent(state, "uses");
}

struct pinning {
    struct history *history;
    json_t *pins;
};

static int keep_pin(void *context, const struct saved *old UNUSED, const struct saved *layer)
{
    const struct pinning *pinning = context;
    struct history *history = pinning->history;
    SAVED_DIR(top);
    autobuffer struct buffer text = {0};
    int result = saved_dir_read(&history->packs, layer, &top);
    const struct saved *pin = saved_dir_find(&top, FORMAT_PIN);
    if (result < 0 || !pin ||
        (result = packs_read(&history->packs, PACK_CONTENT, pin->content, &text)) < 0)
        return result;
    struct pack_name name = pack_name(hash_stable(text.data ?: "", text.length));
    autofree char *dir = text_format("%s/" HISTORY_PINS "/%s", history->path, name.text);
    autofree char *path = dir ? path_join(dir, FORMAT_PIN) : NULL;
    if (!path || json_array_append_new(pinning->pins, json_string(name.text)) < 0)
        return -ENOMEM;
    if (access(path, F_OK) == 0)
        return 0;
    return make_folder(AT_FDCWD, dir) ?: file_replace(path, text.data, text.length, 0600, true);
}

json_t *history_make_state(struct history *history, const json_t *earlier, const struct saved *root,
                           struct error *err)
{
    struct saved old = history_root(earlier);
    struct extent uses = history_uses(earlier);
    int result = needed_update(&history->packs, &old, root, &uses);
    autojson json_t *state = json_pack("{so so s[]}", "root", pack_extent(root->content), "uses",
                                       pack_extent(uses), "pins");
    struct pinning pinning = {history, json_object_get(state, "pins")};
    if (result == 0)
        result = state ? saved_each_pair(&history->packs, NULL, root, keep_pin, &pinning) : -ENOMEM;
    if (result == 0)
        return json_incref(state);
    error_fill_system(err, result, "cannot write in %s", history->path);
    return NULL;
}

void history_get_cursors(const struct history *history, struct buffer *cursors)
{
    const char *layer;
    const json_t *place;
    json_object_foreach (json_object_get(json_object_get(history->list, "head"), "cursors"), layer,
                         place) {
        struct change_cursor cursor = {.epoch = number_at(place, 0), .offset = number_at(place, 1)};
        snprintf(cursor.layer, sizeof cursor.layer, "%s", layer);
        buffer_append(cursors, &cursor, sizeof cursor);
    }
}

int history_set_head(struct history *history, const json_t *state, const struct buffer *cursors)
{
    json_t *head = json_pack("{sO sO sO s{}}", "root", json_object_get(state, "root"), "uses",
                             json_object_get(state, "uses"), "pins", json_object_get(state, "pins"),
                             "cursors");
    int failed = cursors->failed;
    const struct change_cursor *all = (const struct change_cursor *)cursors->data;
    for (size_t i = 0; i < cursors->length / sizeof *all; i++)
        failed |= json_object_set_new(
            json_object_get(head, "cursors"), all[i].layer,
            json_pack("[II]", (json_int_t)all[i].epoch, (json_int_t)all[i].offset));
    failed |= json_object_set_new(history->list, "head", head);
    return failed ? -ENOMEM : 0;
}

int history_begin_change(struct history *history, struct error *err)
{
    if (mknodat(history->dir, UNFINISHED, S_IFREG | 0600, 0) == 0 || errno == EEXIST)
        return 0;
    return error_system(err, errno, "cannot write in %s", history->path);
}

void history_end_change(struct history *history)
{
    unlinkat(history->dir, UNFINISHED, 0);
}

bool history_has_leftovers(const struct history *history)
{
    return faccessat(history->dir, UNFINISHED, F_OK, 0) == 0;
}

int history_save(struct history *history, struct error *err)
{
    autofree char *path = path_join(history->path, HISTORY_LIST);
    autofree char *text = json_dumps(history->list, JSON_COMPACT);
    int result = !path || !text ? -ENOMEM
                                : packs_sync(&history->packs)
                                      ?: file_replace(path, text, strlen(text), 0600, true);
    return result < 0 ? error_system(err, result, "cannot write in %s", history->path) : 0;
}
