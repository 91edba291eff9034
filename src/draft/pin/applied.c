#include "draft/pin/applied.h"

#include <fcntl.h>

#include "base/path.h"
#include "draft/content.h"
#include "draft/review/decide/remainder.h"
#include "draft/snapshot/builder.h"

/* A directory of the new snapshot. Its first `old->count` files are those of `old`. */
struct open_dir {
    const struct change *change;
    struct new_dir *dir; /* NULL where the host's files show */
    const struct stored_listing *old;
};

struct amending {
    struct builder *builder;
    const struct stored_file *old_root;
    struct new_file root;
    struct buffer stack; /* of struct open_dir, from the root down */
};

static bool is_applied(const struct change *change)
{
    if (change->remainder)
        return change->acts;
    return change->fate == FATE_CHOSEN && !change->is_dropped && change_is_candidate(change);
}

static int enter(struct amending *amending, const struct change *change, struct new_file *file)
{
    struct open_dir open = {change};
    if (file && !file->is_dropped && stored_is_dir(&file->stored)) {
        struct batch_ref listing = file->stored.listing;
        int result =
            listing.batch ? batches_listing(amending->builder->batches, listing, &open.old) : 0;
        if (result < 0 || !(open.dir = file->dir = calloc(1, sizeof *file->dir)))
            return result ?: -ENOMEM;
        open.dir->models[0] = listing;
    }
    for (size_t i = 0; open.old && i < open.old->count; i++) {
        if (!new_dir_add(open.dir, stored_name(open.old, &open.old->files[i]), &open.old->files[i]))
            return -ENOMEM;
    }
    buffer_append(&amending->stack, &open, sizeof open);
    return amending->stack.failed ? -ENOMEM : 0;
}

/* The file is in no repository's index under this number, so any that is unique will do. */
static int copy_from_draft(struct amending *amending, const struct change *change,
                           struct stored_file *stored)
{
    const struct side *side = &change->draft;
    autoclose int found = change->remainder
                              ? remainder_open_base(change)
                              : side_open(side, S_ISREG(side->mode) ? O_RDONLY : O_PATH);
    autoclose int listed = side_is_dir(side) ? openat(found, ".", O_RDONLY | O_CLOEXEC) : -1;
    int fd = side_is_dir(side) ? listed : found;
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return found < 0 ? found : -errno;
    st.st_mode = change->remainder ? change->remainder->base_mode : side->mode;
    bool was_dir = stored_is_dir(stored) && side_is_dir(side);
    struct stored_file made = {.name = stored->name, .flags = STORED_RACY | STORED_RENUMBERED};
    stored_set_stat(&made, &st, st.st_dev);
    int result = builder_reserve(amending->builder, 1, &made.copy);
    made.ino = (uint64_t)made.copy.batch << 32 | made.copy.number;
    made.nlink = 1;
    if (was_dir) {
        made.listing = stored->listing;
        made.ino = stored->ino;
        made.dev = stored->dev;
        made.flags = STORED_RACY | (stored->flags & STORED_RENUMBERED);
    }
    *stored = made;
    return result ?: builder_copy(amending->builder, fd, &st, stored);
}

/* Makes `file` what the session sees. A directory that it makes is empty. */
static int take_draft(struct amending *amending, const struct change *change, struct new_file *file)
{
    const struct side *draft = &change->draft;
    file->is_dropped = !side_exists(draft);
    if (file->is_dropped || draft->where == SIDE_TREE || change->remainder)
        return file->is_dropped ? 0 : copy_from_draft(amending, change, &file->stored);
    /* It has come along with a directory that was moved. */
    const struct stored_file *moved;
    int result = batches_find(amending->builder->batches, amending->old_root, draft->path, &moved);
    if (result < 0)
        return result;
    struct stored_file stored = *moved;
    stored.name = file->stored.name;
    stored.listing = stored_is_dir(&file->stored) && stored_is_dir(moved) ? file->stored.listing
                                                                          : (struct batch_ref){0};
    file->stored = stored;
    return 0;
}

static int amend(struct amending *amending, const struct change *change)
{
    if (!change->parent)
        return (is_applied(change) ? take_draft(amending, change, &amending->root) : 0)
                   ?: enter(amending, change, &amending->root);
    const struct open_dir *parent;
    while (
        (parent = (struct open_dir *)(amending->stack.data + amending->stack.length) - 1)->change !=
        change->parent)
        amending->stack.length -= sizeof *parent;
    const char *name = path_name(change->path);
    const struct stored_file *old = stored_find(parent->old, name, strlen(name));
    struct new_file *file =
        old ? new_dir_file(parent->dir, (size_t)(old - parent->old->files)) : NULL;
    bool is_live = !parent->dir || (old && (old->flags & STORED_LIVE));
    bool is_missing = change->holds_applied && side_is_dir(&change->draft) && !stored_is_dir(old);
    int result = 0;
    if (!is_live && (is_applied(change) || is_missing)) {
        file = file ?: new_dir_add(parent->dir, name, NULL);
        result = file ? take_draft(amending, change, file) : -ENOMEM;
    }
    bool needs_listing = file && stored_is_dir(&file->stored) && !file->stored.listing.batch;
    return result ?: change->holds_applied || needs_listing ? enter(amending, change, file) : 0;
}

static int amend_all(struct amending *amending, const struct overlay *overlay, struct error *err)
{
    EACH_CHANGE_BACKWARDS (change, overlay) {
        if (change->parent && (change->holds_applied || is_applied(change)))
            change->parent->holds_applied = true;
    }
    EACH_CHANGE (change, overlay) {
        bool counts = !change->parent || change->holds_applied || is_applied(change);
        int result = counts ? amend(amending, change) : 0;
        if (result < 0)
            return change_fail(change, result, "keep in the draft's snapshot", err);
    }
    return 0;
}

int applied_add_to_snapshot(const struct review *review, const struct overlay *overlay,
                            struct batch_ref *root, struct error *err)
{
    BATCHES(batches);
    BUILDER(builder, &batches);
    struct amending amending = {&builder};
    int result = batches_open(&batches, review->workspace, false)
                     ?: batches_root(&batches, overlay->pin.root, &amending.old_root);
    if (result < 0 || !amending.old_root)
        return pin_fail(result, overlay->manifest.host_dir, err);
    amending.root.stored = *amending.old_root;
    mode_t mask = umask(0);
    const struct batch_ref models[BUILDER_MODELS] = {overlay->pin.root};
    if ((result = amend_all(&amending, overlay, err)) == 0 &&
        (result = builder_add_tree(&builder, &amending.root, models, root)
                      ?: builder_finish(&builder)) < 0)
        error_fill_system(err, result, "cannot store a snapshot in %s", review->workspace);
    umask(mask);
    new_file_free(&amending.root);
    buffer_free(&amending.stack);
    return result;
}
