
#include "sidecar/box/run_store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/tree.h"

#define LEDGER "ledger.json"
#define PARTIAL "partial"

enum {
    LEDGER_VERSION = 1,
    LEDGER_MAX = 1 << 30,
};

static const char *const state_names[] = {
    [ARTIFACT_OFFERED] = "offered",
    [ARTIFACT_WRITING] = "writing",
    [ARTIFACT_PLACING] = "placing",
    [ARTIFACT_TAKEN] = "taken",
};

char *run_store_path(const char *workspace, uint64_t run_id)
{
    return text_format("%s/" RUN_STORES_DIR "/%" PRIu64, workspace, run_id);
}

/* Room doubles whenever the count reaches a power of two. */
static void *append(void *array_pointer, size_t *count, size_t size)
{
    char **array = array_pointer;
    if ((*count & (*count - 1)) == 0) {
        char *grown = reallocarray(*array, *count ? *count * 2 : 1, size);
        if (!grown)
            return NULL;
        *array = grown;
    }
    return memset(*array + (*count)++ * size, 0, size);
}

struct attachment *run_store_add_attachment(struct run_store *store)
{
    size_t index = store->attachment_count;
    struct attachment *added = append(&store->attachments, &store->attachment_count, sizeof *added);
    if (added)
        snprintf(added->ref, sizeof added->ref, "attachment-%zu", index);
    return added;
}

struct artifact *run_store_add_artifact(struct run_store *store)
{
    return append(&store->artifacts, &store->artifact_count, sizeof(struct artifact));
}

static bool copy_text(char **out, const char *text)
{
    return !text || (*out = strdup(text));
}

static bool read_attachment(struct run_store *store, json_t *entry)
{
    const char *name, *file, *type = NULL, *url = NULL;
    json_int_t size;
    struct attachment *item = run_store_add_attachment(store);
    if (!item || json_unpack(entry, "{s:s, s:s, s:I, s?s, s?s}", "name", &name, "file", &file,
                             "size", &size, "type", &type, "url", &url) < 0)
        return false;
    item->size = (uint64_t)size;
    return copy_text(&item->name, name) && copy_text(&item->file, file) &&
           copy_text(&item->type, type) && copy_text(&item->url, url);
}

static bool read_artifact(struct run_store *store, json_t *entry)
{
    const char *id, *name, *origin, *sha256, *state, *to = NULL, *path = NULL;
    json_int_t size;
    struct artifact *item = run_store_add_artifact(store);
    if (!item || json_unpack(entry, "{s:s, s:s, s:s, s:I, s:s, s:s, s?s, s?s}", "id", &id, "name",
                             &name, "origin", &origin, "size", &size, "sha256", &sha256, "state",
                             &state, "to", &to, "path", &path) < 0)
        return false;
    snprintf(item->id, sizeof item->id, "%s", id);
    snprintf(item->sha256.hex, sizeof item->sha256.hex, "%s", sha256);
    item->size = (uint64_t)size;
    while (item->state < ARTIFACT_TAKEN && strcmp(state, state_names[item->state]) != 0)
        item->state++;
    return strcmp(state, state_names[item->state]) == 0 && copy_text(&item->name, name) &&
           copy_text(&item->origin, origin) && copy_text(&item->to, to) &&
           copy_text(&item->path, path);
}

static int read_ledger(struct run_store *store, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = file_read(store->fd, LEDGER, LEDGER_MAX, &text);
    if (result < 0)
        return result == -ENOENT ? 0 : error_system(err, result, "cannot read the run's ledger");
    autojson json_t *ledger = json_loadb(text.data, text.length, 0, NULL);
    json_int_t version = json_get_integer(ledger, "version");
    if (version > LEDGER_VERSION)
        return error_set(err, ENOTSUP, "a newer sbxfs wrote the run's ledger; upgrade this one");
    bool sound = version == LEDGER_VERSION;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(ledger, "attachments"), i, entry)
        sound = sound && read_attachment(store, entry);
    json_array_foreach (json_object_get(ledger, "artifacts"), i, entry)
        sound = sound && read_artifact(store, entry);
    return sound ? 0 : error_set(err, EBADMSG, "the run's ledger is damaged; close the run");
}

/* Opens a folder, and first makes it and those above it, to last, if they are missing. */
static int open_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT)
        return fd < 0 ? -errno : fd;
    autofree char *above = path_parent(path);
    autoclose int parent = above ? open_folder(above) : -ENOMEM;
    if (parent < 0)
        return parent;
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || fsync(parent) < 0)
        return -errno;
    fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

struct run_store *run_store_open(const char *workspace, uint64_t run_id, struct error *err)
{
    autofree char *content = path_join(workspace, RUN_CONTENT_DIR);
    struct run_store *store = calloc(1, sizeof *store);
    if (!store) {
        error_system(err, ENOMEM, "cannot open the run's files");
        return NULL;
    }
    store->dir = run_store_path(workspace, run_id);
    store->fd = store->dir ? open_folder(store->dir) : -ENOMEM;
    store->content = content ? open_folder(content) : -ENOMEM;
    int result = store->fd < 0 ? store->fd : store->content;
    /* NFS cannot lock a directory. The sidecar's own tasks take turns without the lock. */
    while (result >= 0 && flock(store->fd, LOCK_EX) < 0 && errno == EINTR)
        continue;
    if (result < 0)
        error_system(err, result, "cannot open the run's files");
    else if (read_ledger(store, err) == 0)
        return store;
    run_store_close(store);
    return NULL;
}

json_t *artifact_describe(const struct artifact *artifact)
{
    return json_pack("{s:s, s:s, s:I, s:s}", "id", artifact->id, "name", artifact->name, "size",
                     (json_int_t)artifact->size, "sha256", artifact->sha256.hex);
}

static json_t *write_artifact(const struct artifact *item)
{
    json_t *entry = artifact_describe(item);
    json_t *more = json_pack("{s:s, s:s, s:s*, s:s*}", "origin", item->origin, "state",
                             state_names[item->state], "to", item->to, "path", item->path);
    if (json_object_update_new(entry, more) == 0)
        return entry;
    json_decref(entry);
    return NULL;
}

static json_t *write_attachment(const struct attachment *item)
{
    return json_pack("{s:s, s:s, s:I, s:s*, s:s*}", "name", item->name, "file", item->file, "size",
                     (json_int_t)item->size, "type", item->type, "url", item->url);
}

int run_store_save(struct run_store *store, struct error *err)
{
    autojson json_t *attachments = json_array();
    autojson json_t *artifacts = json_array();
    int failed = 0;
    for (size_t i = 0; i < store->attachment_count; i++)
        failed |= json_array_append_new(attachments, write_attachment(&store->attachments[i]));
    for (size_t i = 0; i < store->artifact_count; i++)
        failed |= json_array_append_new(artifacts, write_artifact(&store->artifacts[i]));
    autojson json_t *ledger = json_pack("{s:i, s:O, s:O}", "version", LEDGER_VERSION, "attachments",
                                        attachments, "artifacts", artifacts);
    autofree char *text = failed ? NULL : json_dumps(ledger, JSON_COMPACT);
    autofree char *path = path_join(store->dir, LEDGER);
    int result = text && path ? 0 : -ENOMEM;
    if (result == 0)
        result = fsync(store->fd) < 0 ? -errno : file_replace(path, text, strlen(text), 0600, true);
    return result < 0 ? error_system(err, result, "cannot write the run's ledger") : 0;
}

void run_store_close(struct run_store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->attachment_count; i++) {
        free(store->attachments[i].name);
        free(store->attachments[i].type);
        free(store->attachments[i].file);
        free(store->attachments[i].url);
    }
    for (size_t i = 0; i < store->artifact_count; i++) {
        free(store->artifacts[i].name);
        free(store->artifacts[i].origin);
        free(store->artifacts[i].to);
        free(store->artifacts[i].path);
    }
    free(store->attachments);
    free(store->artifacts);
    close_fd(&store->fd);
    close_fd(&store->content);
    free(store->dir);
    free(store);
}

int run_store_clear_partial(struct run_store *store)
{
    return tree_remove(store->fd, PARTIAL);
}

int run_store_open_partial(struct run_store *store, struct error *err)
{
    int result = run_store_clear_partial(store);
    if (result == 0)
        result = mkdirat(store->fd, PARTIAL, 0700) < 0 ? -errno : 0;
    result = result ?: file_open_beneath(store->fd, PARTIAL, O_RDONLY | O_DIRECTORY, 0, 0);
    return result < 0 ? error_system(err, result, "cannot prepare the run's files") : result;
}
