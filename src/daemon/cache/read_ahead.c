#include "daemon/cache/read_ahead.h"

#include <dirent.h>
#include <fcntl.h>

#include "daemon/inode/entry.h"

enum {
    LISTED_MS = 2000, /* an older listing was not for this walk */
    NAMES_MAX = 256,
    BYTES_MAX = 128 << 10, /* of each file */
};

struct read_ahead {
    const struct call *call;
    const struct judged_path *dir;
    unsigned names;
};

static int start_read(void *context, const struct gate_entry *entry)
{
    struct read_ahead *ahead = context;
    autojudged struct judged_path judged = {0};
    if (entry->name && entry->type == DT_REG &&
        gate_child(ahead->call, ahead->dir, entry->name, &judged) == 0 &&
        gate_judge(ahead->call, ahead->dir, entry->name, false, &judged) == 0 &&
        !judged.view_path && judged_path_allows(&judged, NEED_CONTENT)) {
        struct source_file file;
        autoclose int fd = gate_open(ahead->call, &judged, NEED_READ, NULL,
                                     O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, &file);
        if (fd >= 0)
            posix_fadvise(fd, 0, BYTES_MAX, POSIX_FADV_WILLNEED);
    }
    return ++ahead->names == NAMES_MAX;
}

/* The directory of `file`, held, if it is in a walk that has not read ahead there; else NULL. */
static struct node *claim_directory(struct connection *connection, const struct node *file)
{
    HOLD_CONNECTION(connection);
    struct node *dir = file->names && !file->is_top ? file->names->dir : NULL;
    if (!dir || file->volume->traits.remote ||
        dir->directory->read_ahead == dir->directory->readings ||
        clock_monotonic_ms() - dir->directory->listed_ms > LISTED_MS)
        return NULL;
    dir->directory->read_ahead = dir->directory->readings;
    return node_hold(dir);
}

void read_ahead_beside(const struct call *call, struct node *file)
{
    autoheld struct held_node dir = {call->connection, claim_directory(call->connection, file)};
    autoparent struct parent_dir parent = {0};
    if (dir.node && parent_resolve(call, node_id(call->connection, dir.node), &parent) == 0 &&
        gate_open_dir(call, &parent.judged, &parent.open) == 0 &&
        gate_list(call, &parent.judged, parent.open, start_read,
                  &(struct read_ahead){call, &parent.judged}) < 0)
        return; /* it would only have saved time */
}
