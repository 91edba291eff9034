/* Finding and opening a session's layers. */
#include "draft/review/review.h"

#include <fcntl.h>

#include "base/mountinfo.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/review/decide/remainder.h"
#include "draft/review/repository.h"
#include "draft/snapshot/snapshot.h"
#include "ipc/layout.h"

struct change *overlay_find(const struct overlay *overlay, const char *path)
{
    struct change *change;
    HASH_FIND_STR(overlay->changes, path, change);
    return change;
}

struct change *overlay_last(const struct overlay *overlay)
{
    const UT_hash_table *table = overlay->changes ? overlay->changes->hh.tbl : NULL;
    return table ? ELMT_FROM_HH(table, table->tail) : NULL;
}

int change_fail(const struct change *change, int number, const char *verb, struct error *err)
{
    return error_system(err, number, "cannot %s %s/%s", verb, change->overlay->manifest.host_dir,
                        change->path);
}

static void overlay_free(struct overlay **pointer)
{
    struct overlay *overlay = *pointer;
    if (!overlay)
        return;
    HASH_DRAIN (change, overlay->changes) {
        free(change->origin.path);
        free(change->source);
        free(change->result.data);
        remainder_free(change->remainder);
        free(change);
    }
    source_free(overlay->roots.host);
    source_free(overlay->roots.snapshot);
    pin_free(&overlay->pin);
    folders_close(&overlay->roots.folders);
    manifest_free(&overlay->manifest);
    free(overlay->name);
    free(overlay);
}

static int open_host(struct overlay *overlay, struct error *err)
{
    const char *dir = overlay->manifest.host_dir;
    struct stat st;
    if (stat(dir, &st) < 0 || !(overlay->roots.host = source_open_directory(dir)))
        return error_system(err, errno, "cannot open %s, the source of the draft", dir);
    if (mountinfo_is_sbxfs(st.st_dev))
        return error_set(err, EBUSY, "a mount of sbxfs covers the source %s; unmount it", dir);
    overlay->roots.host_dev = st.st_dev;
    return 0;
}

static int open_snapshot(const struct review *review, struct overlay *overlay, struct error *err)
{
    const char *dir = overlay->manifest.host_dir;
    int result = pin_read(overlay->roots.folders.top, FORMAT_PIN, &overlay->pin);
    if (result < 0)
        return result == -ENOENT ? 0 : pin_fail(result, dir, err);
    overlay->roots.snapshot =
        snapshot_open(review->workspace, &overlay->pin, source_open_directory(dir));
    return overlay->roots.snapshot ? 0 : pin_fail(-errno, dir, err);
}

static int open_overlay(struct review *review, const char *dir, const char *name, struct error *err)
{
    AUTO(overlay_free) struct overlay *overlay = calloc(1, sizeof *overlay);
    if (!overlay)
        return error_system(err, ENOMEM, "cannot open the draft in %s", dir);
    struct folders *folders = &overlay->roots.folders;
    *folders = (struct folders){open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC), -1, -1, -1, -1};
    if (folders->top < 0 || !(overlay->name = strdup(name)))
        return error_system(err, errno, "cannot open the draft in %s", dir);
    int result = manifest_read(folders->top, dir, &overlay->manifest, err);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    result = folders_open(folders->top, folders, false);
    if (result < 0)
        return error_system(err, result, "cannot open the draft in %s", dir);
    if (review->is_of_pins ? faccessat(folders->top, FORMAT_PIN, F_OK, 0) < 0 && errno == ENOENT
                           : !review->is_compared && content_is_empty(folders->tree))
        return 0;
    if ((result = open_host(overlay, err) ?: open_snapshot(review, overlay, err)) < 0)
        return result;
    struct overlay **at = &review->overlays;
    while (*at && strcmp((*at)->manifest.mount_path, overlay->manifest.mount_path) < 0)
        at = &(*at)->next;
    overlay->next = *at;
    *at = steal_pointer(&overlay);
    return 0;
}

char *review_folder(const struct review *review)
{
    return review->folder ? strdup(review->folder)
                          : layout_session(review->workspace, review->id, "draft");
}

int review_open(struct review *review, struct error *err)
{
    autofree char *dir = review_folder(review);
    autodir struct dir list = dir_open(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *path = path_join(dir, entry->d_name);
        if (!path)
            return error_system(err, ENOMEM, "cannot read the draft of session %s",
                                review->session);
        int result = open_overlay(review, path, entry->d_name, err);
        if (result < 0)
            return result;
    }
    if (list.error == 0 || (list.fd < 0 && list.error == -ENOENT))
        return 0;
    return error_system(err, list.error, "cannot read the draft of session %s", review->session);
}

void review_close(struct review *review)
{
    while (review->overlays) {
        struct overlay *overlay = review->overlays;
        review->overlays = overlay->next;
        overlay_free(&overlay);
    }
    review->is_resolved = false;
    repository_free_all(review);
}
