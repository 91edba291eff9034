#include "draft/snapshot/collect.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/number.h"
#include "base/table.h"
#include "base/text.h"
#include "base/tree.h"
#include "draft/snapshot/pin_file.h"
#include "ipc/daemon_client.h"

#define LATEST_PINS SNAPSHOTS_FOLDER "/" SNAPSHOTS_LATEST "/*/" FORMAT_PIN

/* Every place for a pin, from the workspace's folder. */
static const char *const pin_patterns[] = {
    LATEST_PINS,
    "sessions/*/draft/*/" FORMAT_PIN,
    "sessions/*/draft/*/" FORMAT_PIN_NEXT,
    "sessions/*/review/*/" FORMAT_PIN,
    "undo/*/draft/*/" FORMAT_PIN,
    /* After the layers: a checkpoint counts on a pin that its layer still had once this existed. */
    "sessions/*/checkpoints/pins/*/" FORMAT_PIN,
};

/* What is in use of one batch, as a bit for each number. */
struct used_batch {
    UT_hash_handle hh;
    uint32_t id;
    struct buffer copies, listings;
};

struct collector {
    struct batches batches;
    struct used_batch *used;
    struct snapshot_collection *collection;
};

static void collector_free(struct collector *collector)
{
    HASH_DRAIN (batch, collector->used) {
        buffer_free(&batch->copies);
        buffer_free(&batch->listings);
        free(batch);
    }
    batches_close(&collector->batches);
}

static bool has_bit(const struct buffer *bits, uint64_t number)
{
    return number / 8 < bits->length && (bits->data[number / 8] & 1 << number % 8);
}

/* 1 if it was not marked yet, else 0. */
static int mark(struct collector *collector, struct batch_ref ref, bool is_listing)
{
    struct used_batch *batch;
    HASH_FIND(hh, collector->used, &ref.batch, sizeof ref.batch, batch);
    if (!batch && (batch = calloc(1, sizeof *batch))) {
        batch->id = ref.batch;
        HASH_ADD(hh, collector->used, id, sizeof batch->id, batch);
        if (!batch->hh.tbl)
            free(steal_pointer(&batch));
    }
    if (!batch)
        return -ENOMEM;
    struct buffer *bits = is_listing ? &batch->listings : &batch->copies;
    if (has_bit(bits, ref.number))
        return 0;
    while (bits->length <= ref.number / 8 && !bits->failed)
        buffer_append(bits, (char[256]){0}, 256);
    if (bits->failed)
        return -ENOMEM;
    ((unsigned char *)bits->data)[ref.number / 8] |= 1 << ref.number % 8;
    return 1;
}

static int mark_listing(struct collector *collector, struct batch_ref ref)
{
    const struct stored_listing *listing;
    int result = mark(collector, ref, true);
    if (result <= 0 || (result = batches_listing(&collector->batches, ref, &listing)) < 0)
        return result;
    for (size_t i = 0; result >= 0 && i < listing->count; i++) {
        const struct stored_file *file = &listing->files[i];
        result = file->copy.batch ? mark(collector, file->copy, false) : 0;
        if (result >= 0 && stored_is_dir(file))
            result = mark_listing(collector, file->listing);
    }
    return result < 0 ? result : 0;
}

static int mark_pin(struct collector *collector, const char *path, bool is_spare)
{
    const struct snapshot_collection *collection = collector->collection;
    PIN(pin);
    struct stat st;
    const struct stored_file *root;
    int result =
        pin_read(AT_FDCWD, path, &pin) ?: batches_root(&collector->batches, pin.root, &root);
    bool is_given_up =
        is_spare && (result == -EIO || (collection->spare_seconds && stat(path, &st) == 0 &&
                                        st.st_mtime < time(NULL) - collection->spare_seconds));
    if (is_given_up)
        return collection->dry_run || unlink(path) == 0 ? 0 : -errno;
    return result == -ENOENT ? 0 : result ?: mark_listing(collector, pin.root);
}

static int stop_unless_gone(const char *path UNUSED, int number)
{
    return number != ENOENT && number != ENOTDIR;
}

static int mark_all(struct collector *collector, int workspace, struct error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(pin_patterns); i++) {
        /* The workspace's own path could hold a wildcard. */
        autofree char *pattern =
            text_format("%s/%s", file_fd_path(workspace).text, pin_patterns[i]);
        AUTO(globfree) glob_t found = {0};
        int status = pattern ? glob(pattern, GLOB_NOSORT, stop_unless_gone, &found) : GLOB_NOSPACE;
        if (status != 0 && status != GLOB_NOMATCH)
            return error_set(err, EIO, "cannot look for %s", pin_patterns[i]);
        for (size_t at = 0; result == 0 && at < found.gl_pathc; at++) {
            const char *path = found.gl_pathv[at];
            if ((result = mark_pin(collector, path, i == 0)) < 0)
                error_fill_system(err, result, "cannot read the snapshot of %s",
                                  path + strlen(file_fd_path(workspace).text) + 1);
        }
    }
    return result;
}

static int remove_file(struct collector *collector, int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    collector->collection->files++;
    collector->collection->bytes += st.st_nlink == 1 ? (uint64_t)st.st_blocks * 512 : 0;
    if (collector->collection->dry_run)
        return 0;
    return unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0) < 0 ? -errno : 0;
}

/* `used` is NULL if nothing of the batch is. */
static int sweep_batch(struct collector *collector, const char *name, const struct used_batch *used)
{
    int result = 0;
    uint64_t number;
    autodir struct dir folders = dir_open(collector->batches.dir, name);
    EACH_DIR_ENTRY (folder, &folders) {
        if (number_parse(folder->d_name, 16, UINT32_MAX, &number) < 0) {
            if (!used || (!used->listings.length && strcmp(folder->d_name, BATCH_LISTINGS) == 0))
                result = result ?: remove_file(collector, folders.fd, folder->d_name);
            continue;
        }
        autodir struct dir copies = dir_open(folders.fd, folder->d_name);
        EACH_DIR_ENTRY (copy, &copies) {
            if (number_parse(copy->d_name, 16, UINT32_MAX, &number) == 0 &&
                !(used && has_bit(&used->copies, number)))
                result = result ?: remove_file(collector, copies.fd, copy->d_name);
        }
        if (!collector->collection->dry_run)
            unlinkat(folders.fd, folder->d_name, AT_REMOVEDIR);
    }
    if (result < 0 || used || collector->collection->dry_run)
        return result;
    return tree_remove(collector->batches.dir, name);
}

/* The daemon goes on reading a layer's old snapshot until it is told to look at the pin again. */
static int release_old_snapshots(const char *workspace, struct error *err)
{
    struct daemon_client *daemon = daemon_connect(workspace, NULL);
    int result = daemon ? daemon_take_pins(daemon, err) : 0;
    daemon_disconnect(daemon);
    return result;
}

int snapshot_collect(const char *workspace, struct snapshot_collection *collection,
                     struct error *err)
{
    AUTO(collector_free) struct collector collector = {.collection = collection};
    int result = batches_open(&collector.batches, workspace, false);
    if (result == -ENOENT)
        return 0;
    autoclose int lock = result ?: batches_lock(&collector.batches);
    autoclose int top = open(workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || top < 0)
        return error_system(err, lock < 0 ? lock : errno, "cannot open %s/" SNAPSHOTS_FOLDER,
                            workspace);
    if ((result = release_old_snapshots(workspace, err) ?: mark_all(&collector, top, err)) < 0)
        return result;
    autodir struct dir list = dir_open(collector.batches.dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        uint64_t number;
        if (result < 0 || number_parse(entry->d_name, 16, UINT32_MAX, &number) < 0)
            continue;
        uint32_t id = (uint32_t)number;
        const struct used_batch *used;
        HASH_FIND(hh, collector.used, &id, sizeof id, used);
        result = sweep_batch(&collector, entry->d_name, used);
    }
    result = result ?: list.error;
    return result < 0 ? error_system(err, result, "cannot clean %s/" SNAPSHOTS_FOLDER, workspace)
                      : 0;
}
