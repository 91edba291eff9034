
#include "sidecar/box/outbox.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/path.h"
#include "sidecar/box/content.h"
#include "sidecar/box/selection.h"

enum {
    SPARE_NAMES = 10000, /* that an export may look at, beyond the quota's files */
    /* The daemon closes a file a moment after the session has. An export waits this long in all. */
    CLOSE_WAITS = 20,
    CLOSE_WAIT_US = 5000,
};

struct capture {
    bool made, is_new;
    struct snapshot snapshot;
};

struct exporter {
    struct run_store *store;
    const struct box_quota *quota;
    struct box_usage used;
    struct selection selection;
    struct capture *captures; /* one for each of the selection's items */
    json_t *known;            /* {ORIGIN: {SHA256: size}} of the run's artifacts */
    int partial;
    unsigned waits;
    struct refusal *refusal;
};

static int index_known(struct exporter *exporter)
{
    exporter->known = json_object();
    for (size_t i = 0; i < exporter->store->artifact_count; i++) {
        const struct artifact *item = &exporter->store->artifacts[i];
        if (!json_object_get(exporter->known, item->origin))
            json_object_set_new(exporter->known, item->origin, json_object());
        if (json_object_set_new(json_object_get(exporter->known, item->origin), item->sha256.hex,
                                json_integer((json_int_t)item->size)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool may_be_known(const struct exporter *exporter, const struct candidate *candidate)
{
    const char *sha256;
    json_t *size;
    json_object_foreach (json_object_get(exporter->known, candidate->origin), sha256, size)
        if ((uint64_t)json_integer_value(size) == candidate->size)
            return true;
    return false;
}

/* Refuses by apparent sizes, before a byte is read, whatever is sure to be too much. */
static int check_sizes(const struct exporter *exporter)
{
    struct box_usage added = {0};
    /*
     * Many spellings of a name can give one origin. But the files that are known cannot be larger
     * in all than the artifacts, so an export never copies more than the quota.
     */
    uint64_t known_size = exporter->used.size;
    for (size_t i = 0; i < exporter->selection.count; i++) {
        const struct candidate *candidate = &exporter->selection.items[i];
        if (candidate->size <= known_size && may_be_known(exporter, candidate)) {
            known_size -= candidate->size;
            continue;
        }
        if (quota_check_file(exporter->quota, &exporter->used, candidate->origin, candidate->size,
                             exporter->refusal) < 0)
            return -EDQUOT;
        usage_add(&added, candidate->size);
    }
    return quota_check_total(exporter->quota, &exporter->used, &added, "outbox", exporter->refusal);
}

static int capture_one(struct exporter *exporter, size_t index, struct box_usage *added)
{
    struct error *err = &exporter->refusal->error;
    struct candidate *candidate = &exporter->selection.items[index];
    struct capture *capture = &exporter->captures[index];
    struct stat st;
    autoclose int fd = selection_open(&exporter->selection, candidate, &st, err);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    /* A file that has grown since it was listed is checked again, and must then fit at once. */
    bool grew = (uint64_t)st.st_size > candidate->size;
    candidate->size = (uint64_t)st.st_size;
    if (grew && check_sizes(exporter) < 0)
        return -EDQUOT;
    int result =
        content_snapshot(exporter->partial, index, fd, candidate->size, &capture->snapshot, err);
    if (result < 0)
        return error_set(err, result, "%.300s: %s", candidate->origin, err->message);
    capture->made = true;
    capture->is_new = !json_object_get(json_object_get(exporter->known, candidate->origin),
                                       capture->snapshot.sha256.hex);
    if (!capture->is_new)
        return 0;
    usage_add(added, capture->snapshot.size);
    return quota_check_file(exporter->quota, &exporter->used, candidate->origin,
                            capture->snapshot.size, exporter->refusal);
}

static int add_artifact(struct run_store *store, struct candidate *candidate,
                        const struct snapshot *snapshot)
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return -errno;
    struct artifact *item = run_store_add_artifact(store);
    if (!item)
        return -ENOMEM;
    snprintf(item->id, sizeof item->id, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    item->name = steal_pointer(&candidate->name);
    item->origin = steal_pointer(&candidate->origin);
    item->size = snapshot->size;
    item->sha256 = snapshot->sha256;
    return 0;
}

static int commit(struct exporter *exporter)
{
    struct error *err = &exporter->refusal->error;
    for (size_t i = 0; i < exporter->selection.count; i++) {
        const struct capture *capture = &exporter->captures[i];
        if (!capture->is_new)
            continue;
        int result =
            content_keep(exporter->store, exporter->partial, &capture->snapshot)
                ?: add_artifact(exporter->store, &exporter->selection.items[i], &capture->snapshot);
        if (result < 0)
            return error_system(err, result, "cannot store the artifacts");
    }
    return run_store_save(exporter->store, err);
}

/*
 * A read lease is refused while anyone has the file open for writing or mapped so, and holds back
 * whoever opens it next. Returns 1 with the lease, 0 where there are no leases, or -EAGAIN.
 */
static int keep_writers_out(struct exporter *exporter, int fd)
{
    /* The signal for a lease's end would otherwise be SIGIO, which kills. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0)
        return 0;
    while (fcntl(fd, F_SETLEASE, F_RDLCK) < 0) {
        if (errno != EAGAIN)
            return 0;
        if (exporter->waits++ >= CLOSE_WAITS)
            return -EAGAIN;
        usleep(CLOSE_WAIT_US);
    }
    return 1;
}

static bool names_file(int dir, const char *name, int fd)
{
    struct stat named, opened;
    return fstatat(dir, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && fstat(fd, &opened) == 0 &&
           named.st_ino == opened.st_ino && named.st_dev == opened.st_dev;
}

/* unlink() might hit a file that was renamed there just now, so it is moved aside and checked. */
static void remove_if_unchanged(struct exporter *exporter, const struct candidate *candidate,
                                const struct snapshot *snapshot)
{
    static const char aside[] = "removed";
    const char *name = path_name(candidate->path);
    autofree char *above = path_parent(candidate->path);
    autoclose int dir = above ? file_open_beneath(candidate->root, above, O_PATH, 0, 0) : -1;
    autoclose int fd = dir < 0 ? -1 : file_open_beneath(dir, name, O_RDONLY | O_NONBLOCK, 0, 0);
    int leased = fd < 0 ? fd : keep_writers_out(exporter, fd);
    if (leased < 0 || !content_equals(exporter->store, &snapshot->sha256, fd))
        return;
    if (!names_file(dir, name, fd) || (leased && fcntl(fd, F_GETLEASE) != F_RDLCK) ||
        renameat(dir, name, exporter->partial, aside) < 0)
        return;
    if (names_file(exporter->partial, aside, fd) && (!leased || fcntl(fd, F_GETLEASE) == F_RDLCK))
        unlinkat(exporter->partial, aside, 0);
    else
        file_rename_new(exporter->partial, aside, dir, name, RENAME_BY_LINK);
}

static int store_files(struct exporter *exporter, int outbox)
{
    struct error *err = &exporter->refusal->error;
    const struct selection *selection = &exporter->selection;
    exporter->captures = calloc(selection->count, sizeof *exporter->captures);
    if (!exporter->captures || index_known(exporter) < 0)
        return error_system(err, ENOMEM, "cannot export");
    int result = check_sizes(exporter);
    if (result < 0)
        return result;
    exporter->partial = run_store_open_partial(exporter->store, err);
    if (exporter->partial < 0)
        return exporter->partial;
    struct box_usage added = {0};
    for (size_t i = 0; result == 0 && i < selection->count; i++)
        result = capture_one(exporter, i, &added);
    if (result == 0)
        result = quota_check_total(exporter->quota, &exporter->used, &added, "outbox",
                                   exporter->refusal);
    if (result == 0 && added.files)
        result = commit(exporter);
    for (size_t i = 0; result == 0 && i < selection->count; i++)
        if (exporter->captures[i].made && selection->items[i].root == outbox)
            remove_if_unchanged(exporter, &selection->items[i], &exporter->captures[i].snapshot);
    run_store_clear_partial(exporter->store);
    return result;
}

int outbox_export(struct run_store *store, const struct export_options *options, json_t **skipped,
                  struct refusal *refusal)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    autoclose int outbox = open(options->outbox, flags);
    if (outbox < 0)
        return error_system(&refusal->error, errno, "cannot open the run's outbox");
    autoclose int plain = -1, cached = -1;
    struct exporter exporter = {
        .store = store,
        .quota = &options->quota,
        .selection = {.most = options->quota.files + SPARE_NAMES},
        .partial = -1,
        .refusal = refusal,
    };
    /* All of the run's artifacts count towards its quota, taken or not. */
    for (size_t i = 0; i < store->artifact_count; i++)
        usage_add(&exporter.used, store->artifacts[i].size);
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(options->paths); i++) {
        const char *path = json_string_value(json_array_get(options->paths, i));
        int *root = *path != '/'                                      ? &outbox
                    : views_cover(options->views->cached_parts, path) ? &cached
                                                                      : &plain;
        if (*root < 0 && (*root = views_open_files(options->views, path)) < 0)
            result = error_system(&refusal->error, *root, "cannot open the session's files");
        else
            result = selection_add(&exporter.selection, *root, path, refusal);
    }
    if (result == 0 && exporter.selection.count) {
        selection_finish(&exporter.selection);
        result = store_files(&exporter, outbox);
    }
    *skipped = json_incref(exporter.selection.skipped);
    selection_free(&exporter.selection);
    free(exporter.captures);
    json_decref(exporter.known);
    close_fd(&exporter.partial);
    return result;
}
