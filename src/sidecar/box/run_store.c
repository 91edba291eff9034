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

struct shelf_key shelf_key_of(uint64_t run_id)
{
    struct shelf_key key;
    snprintf(key.text, sizeof key.text, "%" PRIu64, run_id);
    return key;
}

char *shelf_path(const char *workspace, const char *key)
{
    return text_format("%s/artifacts/runs%s%s", workspace, key ? "/" : "", key ? key : "");
}

char *shelf_content_path(const char *workspace)
{
    return path_join(workspace, "artifacts/content");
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

struct attachment *shelf_add_attachment(struct shelf *shelf)
{
    size_t index = shelf->attachment_count;
    struct attachment *added = append(&shelf->attachments, &shelf->attachment_count, sizeof *added);
    if (added)
        snprintf(added->ref, sizeof added->ref, "attachment-%zu", index);
    return added;
}

struct artifact *shelf_add_artifact(struct shelf *shelf)
{
    return append(&shelf->artifacts, &shelf->artifact_count, sizeof(struct artifact));
}

static bool copy_text(char **out, const char *text)
{
    return !text || (*out = strdup(text));
}

static bool read_attachment(struct shelf *shelf, json_t *entry)
{
    const char *name, *file, *type = NULL, *url = NULL;
    json_int_t size;
    struct attachment *item = shelf_add_attachment(shelf);
    if (!item || json_unpack(entry, "{s:s, s:s, s:I, s?s, s?s}", "name", &name, "file", &file,
                             "size", &size, "type", &type, "url", &url) < 0)
        return false;
    item->size = (uint64_t)size;
    return copy_text(&item->name, name) && copy_text(&item->file, file) &&
           copy_text(&item->type, type) && copy_text(&item->url, url);
}

static bool read_artifact(struct shelf *shelf, json_t *entry)
{
    const char *id, *name, *origin, *sha256, *state, *to = NULL, *path = NULL;
    json_int_t size;
    struct artifact *item = shelf_add_artifact(shelf);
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

static int read_ledger(struct shelf *shelf, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = file_read(shelf->fd, LEDGER, LEDGER_MAX, &text);
    if (result < 0)
        return result == -ENOENT ? 0 : error_system(err, result, "cannot read the run's ledger");
    autojson json_t *ledger = json_loadb(text.data, text.length, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(ledger, "version"));
    if (version > LEDGER_VERSION)
        return error_set(err, ENOTSUP, "a newer sbxfs wrote the run's ledger; upgrade this one");
    bool sound = version == LEDGER_VERSION;
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(ledger, "attachments"), i, entry)
        sound = sound && read_attachment(shelf, entry);
    json_array_foreach (json_object_get(ledger, "artifacts"), i, entry)
        sound = sound && read_artifact(shelf, entry);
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

struct shelf *shelf_open(const char *workspace, const char *key, struct error *err)
{
    autofree char *content = shelf_content_path(workspace);
    struct shelf *shelf = calloc(1, sizeof *shelf);
    if (!shelf) {
        error_system(err, ENOMEM, "cannot open the run's files");
        return NULL;
    }
    shelf->dir = shelf_path(workspace, key);
    shelf->fd = shelf->dir ? open_folder(shelf->dir) : -ENOMEM;
    shelf->content = content ? open_folder(content) : -ENOMEM;
    int result = shelf->fd < 0 ? shelf->fd : shelf->content;
    /* NFS cannot lock a directory. The sidecar's own tasks take turns without the lock. */
    while (result >= 0 && flock(shelf->fd, LOCK_EX) < 0 && errno == EINTR)
        continue;
    if (result < 0)
        error_system(err, result, "cannot open the run's files");
    else if (read_ledger(shelf, err) == 0)
        return shelf;
    shelf_close(shelf);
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

int shelf_save(struct shelf *shelf, struct error *err)
{
    autojson json_t *attachments = json_array();
    autojson json_t *artifacts = json_array();
    int failed = 0;
    for (size_t i = 0; i < shelf->attachment_count; i++)
        failed |= json_array_append_new(attachments, write_attachment(&shelf->attachments[i]));
    for (size_t i = 0; i < shelf->artifact_count; i++)
        failed |= json_array_append_new(artifacts, write_artifact(&shelf->artifacts[i]));
    autojson json_t *ledger = json_pack("{s:i, s:O, s:O}", "version", LEDGER_VERSION, "attachments",
                                        attachments, "artifacts", artifacts);
    autofree char *text = failed ? NULL : json_dumps(ledger, JSON_COMPACT);
    autofree char *path = path_join(shelf->dir, LEDGER);
    int result = text && path ? 0 : -ENOMEM;
    if (result == 0)
        result = fsync(shelf->fd) < 0 ? -errno : file_replace(path, text, strlen(text), 0600, true);
    return result < 0 ? error_system(err, result, "cannot write the run's ledger") : 0;
}

void shelf_close(struct shelf *shelf)
{
    if (!shelf)
        return;
    for (size_t i = 0; i < shelf->attachment_count; i++) {
        free(shelf->attachments[i].name);
        free(shelf->attachments[i].type);
        free(shelf->attachments[i].file);
        free(shelf->attachments[i].url);
    }
    for (size_t i = 0; i < shelf->artifact_count; i++) {
        free(shelf->artifacts[i].name);
        free(shelf->artifacts[i].origin);
        free(shelf->artifacts[i].to);
        free(shelf->artifacts[i].path);
    }
    free(shelf->attachments);
    free(shelf->artifacts);
    close_fd(&shelf->fd);
    close_fd(&shelf->content);
    free(shelf->dir);
    free(shelf);
}

int shelf_clear_partial(struct shelf *shelf)
{
    return tree_remove(shelf->fd, PARTIAL);
}

int shelf_open_partial(struct shelf *shelf, struct error *err)
{
    int result = shelf_clear_partial(shelf);
    if (result == 0)
        result = mkdirat(shelf->fd, PARTIAL, 0700) < 0 ? -errno : 0;
    if (result == 0)
        result = file_open_beneath(shelf->fd, PARTIAL, O_RDONLY | O_DIRECTORY, 0, 0);
    return result < 0 ? error_system(err, result, "cannot prepare the run's files") : result;
}

struct usage shelf_exported(const struct shelf *shelf)
{
    struct usage used = {0};
    for (size_t i = 0; i < shelf->artifact_count; i++)
        usage_add(&used, shelf->artifacts[i].size);
    return used;
}
