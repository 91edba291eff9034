/*
 * A directory that the session moved holds no copies: it shows what the host has under its old
 * name. The host may since have put protected files there, or renamed or removed that directory.
 */
#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/review/review.h"

int moved_keeps_verdict(const struct overlay *overlay, struct judge *judge, unsigned flags,
                        const char *from, const char *to, mode_t mode)
{
    autofree char *before = path_join(overlay->manifest.mount_path, from);
    autofree char *after = path_join(overlay->manifest.mount_path, to);
    if (!before || !after)
        return -ENOMEM;
    /* A symlink has to pass both as a file and as the directory that it could stand in for. */
    for (int is_dir = S_ISDIR(mode); is_dir <= (S_ISDIR(mode) || S_ISLNK(mode)); is_dir++) {
        unsigned as = flags | (is_dir ? JUDGE_DIR : 0);
        if (!verdict_survives_move(judge_path(judge, before, as), judge_path(judge, after, as),
                                   S_ISLNK(mode)))
            return 0;
    }
    return 1;
}

/*
 * A checkout removes a directory and makes it anew, which loses nothing. It is another matter if
 * the old one lives on beside it, or if nothing has come in the place of its files.
 */
static int was_swapped(const struct change *source)
{
    if (source->host.ino == source->origin.ino)
        return 0;
    autoclose int now = side_open(&source->host, O_PATH);
    autoclose int parent = side_open(&source->parent->host, O_PATH);
    if (now < 0 || parent < 0)
        return now < 0 ? now : parent;
    if (content_is_empty(now))
        return 1;
    autodir struct dir list = dir_open(parent, "");
    EACH_DIR_ENTRY (entry, &list) {
        if (entry->d_ino != source->origin.ino)
            continue;
        autoclose int fd = file_open_beneath(parent, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        struct origin stamp;
        if (fd >= 0 && origin_stamp(&stamp, fd, source->overlay->roots.host_dev) == 0 &&
            stamp.birth_ns == source->origin.birth_ns)
            return 1;
    }
    return list.error;
}

int moved_check_origin(struct change *change)
{
    if (!change->is_tagged || !side_is_dir(&change->draft) || !change_is_moved(change))
        return 0;
    const struct change *source = change_source(change);
    if (!source || !source->parent || !source->origin.ino)
        return 0;
    bool went_along = change_source(change->parent) == source->parent &&
                      strcmp(path_name(change->path), path_name(source->path)) == 0;
    /* If the host has made the same rename, its files show under the new name. */
    if (went_along || (change->shows_host && side_is_dir(&change->host)))
        return 0;
    /* A snapshot keeps the files, so each of them is merged or conflicts by itself. */
    bool is_kept = change->overlay->roots.snapshot && side_is_dir(&source->below);
    int lost = is_kept ? 0 : side_is_dir(&source->host) ? was_swapped(source) : 1;
    change->has_lost_origin = lost > 0;
    return lost < 0 ? lost : 0;
}
