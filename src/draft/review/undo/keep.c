#include "draft/review/undo/keep.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/content.h"
#include "draft/owner.h"
#include "draft/review/apply/steps.h"
#include "draft/review/decide/remainder.h"
#include "store/reserve.h"

/* In a record's folder, until it is complete: */
#define COPIES "copies"  /* files that take the place of links, named by their place in TARGETS */
#define TARGETS "places" /* where each goes; one without a copy is only removed */

struct preparation {
    struct record record;
    int copies;
    struct buffer targets, shared;
    size_t target_count;
    uint64_t copied_bytes;
};

static void preparation_free(struct preparation *plan)
{
    plan->record.steps = (struct buffer){0}; /* the journal's */
    record_free(&plan->record);
    close_fd(&plan->copies);
    buffer_free(&plan->targets);
    buffer_free(&plan->shared);
}

/* Of the record's file until the commit, or of a claim. */
static struct short_name marked(const char *what, const struct journal *journal)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, "%s-%016" PRIx64, what, journal->token);
    return name;
}

static struct short_name copy_name(size_t index)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, "%zu", index);
    return name;
}

/* Returns the name under which its copy is expected. */
static struct short_name add_target(struct preparation *plan, const char *dir, const char *path)
{
    buffer_printf(&plan->targets, "%s/%s%c", dir, path, '\0');
    return copy_name(plan->target_count++);
}

static struct short_name add_backup(struct preparation *plan, const struct site *site)
{
    char dir[sizeof RECORD_FILES + sizeof(struct short_name)];
    snprintf(dir, sizeof dir, RECORD_FILES "/%s", backups_folder(site_index(site)).text);
    return add_target(plan, dir, site->backup.text);
}

static int charge(struct preparation *plan, const struct stat *st)
{
    plan->copied_bytes += (uint64_t)MIN(st->st_size, st->st_blocks * 512);
    return plan->copied_bytes > RECORDS_BYTES_MAX ? -EFBIG : 0;
}

/* The old directory itself may be someone's working directory, and must go. */
static int keep_directory(const struct site *site, const struct stat *st)
{
    if (mkdirat(site->backups, site->backup.text, 0700) < 0)
        return -errno;
    autoclose int old = file_open_beneath(site->anchor, site->old.text, O_PATH | O_DIRECTORY, 0, 0);
    autoclose int model = file_open_beneath(site->backups, site->backup.text, O_PATH, 0, 0);
    if (old < 0 || model < 0)
        return old < 0 ? old : model;
    return content_copy_xattrs(old, model, true)
               ?: content_set_owner(model, st->st_uid, st->st_gid);
}

/*
 * No lease is given on a file that is open or mapped for writing. Nor is one on another user's
 * file, which a copy would not restore; for that, `undo` can only compare the size and the time.
 */
static bool has_writer(int dir, const char *name)
{
    autoclose int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return (fd < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0) && errno != EACCES;
}

/* Whether the backup is the old file, and will be the only way to it. */
static bool is_private(const struct site *site, const struct stat *old)
{
    if (site->step->is_in_backups ? old->st_nlink != 1
                                  : old->st_nlink != 2 || backup_find(site) != BACKUP_KEPT)
        return false;
    return S_ISLNK(old->st_mode) || !has_writer(site->backups, site->backup.text);
}

static int keep_old(const struct site *site)
{
    struct preparation *plan = site->context;
    const struct step *step = site->step;
    if (!step->old_mode || step_is_chmod(step))
        return 0;
    /* The file lives on under its new name, from which `undo` takes it. */
    if (step->moved_to) {
        add_backup(plan, site);
        return 0;
    }
    struct stat st;
    if (fstatat(site_old_dir(site), site_old_name(site), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (S_ISDIR(st.st_mode))
        return keep_directory(site, &st);
    if (!S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode))
        return -EOPNOTSUPP;
    if (is_private(site, &st))
        return 0;
    struct short_name copy = add_backup(plan, site);
    return charge(plan, &st)
               ?: backup_copy(site_old_dir(site), site_old_name(site), plan->copies, copy.text,
                              false);
}

static bool is_taken(const struct change *change)
{
    return change->fate == FATE_CHOSEN || change->acts || change->is_dropped;
}

static void note_stayed(struct preparation *plan, const struct change *change)
{
    const char *layer = change->overlay->name;
    const struct change *source = change_source(change);
    struct buffer *shared = &plan->shared;
    mark_add(&plan->record.marks, MARK_STAYED, layer, change->path);
    if (change->draft.where != SIDE_TREE || side_is_dir(&change->draft))
        return;
    buffer_printf(shared, RECORD_LAYERS "/%s/" FORMAT_TREE "/%s%c", layer, change->path, '\0');
    if (source && source->origin.path && source->origin.nlink > 1)
        buffer_printf(shared, RECORD_LAYERS "/%s/" FORMAT_LINKS "/%s/" FORMAT_LINKS_COPY "%c",
                      layer, origin_links_name(&source->origin).text, '\0');
    if (source && !S_ISREG(change->draft.mode))
        buffer_printf(shared, RECORD_LAYERS "/%s/" FORMAT_LINKS "/%s%c", layer,
                      tag_link_name(change->draft.ino).text, '\0');
}

static void note_dropped(struct preparation *plan, const struct change *change)
{
    struct buffer *marks = &plan->record.marks;
    const char *layer = change->overlay->name;
    mark_add(marks, MARK_DROPPED, layer, change->path);
    autoclose int fd = change->remainder ? file_in_memory(&change->remainder->draft) : -1;
    if (fd >= 0)
        mark_add(marks, mark_of_content(checksum_file(fd)).text, layer, change->path);
}

static int copy_from_tree(struct preparation *plan, const struct change *change,
                          const struct stat *st)
{
    autofree char *tree = text_format(RECORD_LAYERS "/%s/" FORMAT_TREE, change->overlay->name);
    autoclose int parent = content_open_parent(change->overlay->roots.folders.tree, change->path);
    if (!tree || parent < 0)
        return tree ? parent : -ENOMEM;
    const char *name = path_name(change->path);
    struct short_name copy = add_target(plan, tree, change->path);
    int result = charge(plan, st) ?: backup_copy(parent, name, plan->copies, copy.text, false);
    struct tag tag;
    if (result < 0 || tag_read(parent, name, &tag) < 0)
        return result;
    autoclose int fd = file_open_beneath(plan->copies, copy.text, O_PATH, 0, 0);
    return fd < 0 ? fd : steps_set_mode(fd, 0600) ?: tag_write(fd, tag) ?: steps_set_mode(fd, st->st_mode);
}

struct linked {
    const struct change *change;
    struct stat st;
};

static int compare_inodes(const void *a, const void *b)
{
    ino_t one = ((const struct linked *)a)->st.st_ino,
          other = ((const struct linked *)b)->st.st_ino;
    return (one > other) - (one < other);
}

/* A file that was taken is copied if it has a name that was not, such as one in the successor. */
static int copy_linked(struct preparation *plan, struct linked *files, size_t count,
                       struct error *err)
{
    if (count)
        qsort(files, count, sizeof *files, compare_inodes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_inodes(&files[first], &files[end]) == 0)
            end++;
        for (size_t i = first; i < end && files[i].st.st_nlink > end - first; i++) {
            int result = copy_from_tree(plan, files[i].change, &files[i].st);
            if (result < 0)
                return change_fail(files[i].change, result, "keep the draft's version of", err);
        }
    }
    return 0;
}

static int separate_layer(struct preparation *plan, const struct overlay *overlay,
                          struct error *err)
{
    autobuffer struct buffer files = {0};
    EACH_CHANGE (change, overlay) {
        if (!is_taken(change) && change_is_candidate(change))
            note_stayed(plan, change);
        if (change->is_dropped)
            note_dropped(plan, change);
        if (!is_taken(change) || change->draft.where != SIDE_TREE || !S_ISREG(change->draft.mode))
            continue;
        struct linked file = {change};
        autoclose int fd = side_open(&change->draft, O_PATH);
        if (fd < 0 || fstat(fd, &file.st) < 0)
            return change_fail(change, fd < 0 ? fd : errno, "keep the draft's version of", err);
        if (file.st.st_nlink > 1)
            buffer_append(&files, &file, sizeof file);
    }
    return files.failed ? change_fail(overlay->changes, ENOMEM, "keep the draft of", err)
                        : copy_linked(plan, (struct linked *)files.data,
                                      files.length / sizeof(struct linked), err);
}

static int make_folders(struct preparation *plan, const char *workspace)
{
    int result = record_make_folder(&plan->record, workspace);
    autoclose int top = result < 0 ? -1 : open(plan->record.dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0 || mkdirat(top, RECORD_LAYERS, 0700) < 0 || mkdirat(top, COPIES, 0700) < 0)
        return result ?: -errno;
    plan->copies = file_open_beneath(top, COPIES, O_RDONLY | O_DIRECTORY, 0, 0);
    return MIN(plan->copies, 0);
}

static int save_list(const struct preparation *plan, const char *name, const struct buffer *list)
{
    autofree char *path = path_join(plan->record.dir, name);
    if (!path || list->failed)
        return -ENOMEM;
    return list->length ? file_replace(path, list->data, list->length, 0600, true) : 0;
}

static int save(struct preparation *plan, const struct journal *journal)
{
    if (!content_is_empty(plan->copies) && syncfs(plan->copies) < 0)
        return -errno;
    return save_list(plan, TARGETS, &plan->targets) ?: save_list(plan, RECORD_SHARED, &plan->shared)
               ?: record_save(&plan->record, marked("pending", journal).text);
}

static int check_room(const char *workspace, struct error *err)
{
    autofree char *root = path_parent(workspace);
    return reserve_disk_is_short(root)
               ? error_set(err, ENOSPC, "the disk of %s is nearly full", root)
               : 0;
}

static int prepare(struct preparation *plan, const struct journal *journal,
                   const struct review *review, struct error *err)
{
    static const struct pass passes[] = {
        {keep_old, false, "keep the old version of", "keeping files for undo"}, {0}};
    const char *workspace = journal->workspace;
    int result = make_folders(plan, workspace);
    if (result < 0)
        return error_system(err, result, "cannot make a folder in %s", workspace);
    /* Breaking a lease sends this. */
    signal(SIGIO, SIG_IGN);
    result = steps_run(passes, journal, plan, err);
    for (const struct overlay *each = review ? review->overlays : NULL; each; each = each->next)
        result = result ?: separate_layer(plan, each, err);
    if (result == -EFBIG)
        return error_set(err, result, "it would take copies of more than %d MiB",
                         RECORDS_BYTES_MAX >> 20);
    if (result == 0 && (result = save(plan, journal)) < 0)
        return error_system(err, result, "cannot write in %s", plan->record.dir);
    return result ?: plan->copied_bytes ? check_room(workspace, err) : 0;
}

void keep_prepare(const struct journal *journal, const struct review *review)
{
    struct keeping *keeping = journal->keeping;
    if (!keeping)
        return;
    AUTO(preparation_free)
    struct preparation plan = {
        {keeping->action, journal->id, journal->session, keeping->changes, journal->steps},
        .copies = -1};
    struct error *err = &keeping->failure;
    if ((check_room(journal->workspace, err) ?: prepare(&plan, journal, review, err)) == 0)
        return;
    records_drop_all(journal->workspace);
    /* The commit needs the room that it took. */
    if (plan.record.dir)
        tree_remove(AT_FDCWD, plan.record.dir);
}

void keep_branches(struct record *record, const char *workspace)
{
    struct error err;
    int result = check_room(workspace, &err);
    if (result == 0 &&
        (result = record_make_folder(record, workspace) ?: record_save(record, RECORD_FILE)) < 0)
        error_system(&err, result, "cannot write in %s", workspace);
    if (result == 0) {
        records_trim(workspace, false, NULL);
        return;
    }
    report("this apply cannot be undone, nor can any earlier one: %s", err.message);
    records_drop_all(workspace);
}

int keep_claim(const struct journal *journal, const struct record *record)
{
    autofree char *path = path_join(record->dir, marked("claim", journal).text);
    return path && mknod(path, S_IFREG | 0600, 0) == 0 ? 0 : -errno;
}

/* With `only_held`, those that an exchange has taken out of use. None replaces another. */
static int take_layers(int top, int scratch, bool only_held)
{
    autoclose int layers = file_open_beneath(top, RECORD_LAYERS, O_PATH | O_DIRECTORY, 0, 0);
    autodir struct dir list = content_open_dir(scratch, "");
    EACH_DIR_ENTRY (entry, &list) {
        const char *name = entry->d_name;
        autoclose int layer = file_open_beneath(scratch, name, O_PATH | O_DIRECTORY, 0, 0);
        if (*name == '.' || layer < 0 ||
            (only_held && faccessat(layer, FORMAT_HELD, F_OK, AT_EACCESS) < 0))
            continue;
        int result = steps_move(scratch, name, layers, name);
        if (result < 0 && result != -EEXIST)
            return result;
    }
    /* A session that was closed has no scratch folder. */
    return list.error == -ENOENT ? 0 : list.error;
}

/* The copy keeps its name until all are in place, so that this can be repeated. */
static int put_copy(int top, int copies, size_t index, const char *target)
{
    autoclose int parent = content_open_parent(top, target);
    if (parent < 0 || (unlinkat(parent, path_name(target), 0) < 0 && errno != ENOENT))
        return parent < 0 ? parent : -errno;
    return linkat(copies, copy_name(index).text, parent, path_name(target), 0) == 0 ||
                   errno == ENOENT
               ? 0
               : -errno;
}

static int put_copies(int top)
{
    autobuffer struct buffer targets = {0};
    autoclose int copies = file_open_beneath(top, COPIES, O_PATH | O_DIRECTORY, 0, 0);
    int result = file_read(top, TARGETS, SIZE_MAX / 2, &targets);
    if (result < 0 && result != -ENOENT)
        return result;
    size_t index = 0;
    EACH_STRING (target, &targets) {
        if ((result = put_copy(top, copies, index++, target)) < 0)
            return result;
    }
    return unlinkat(top, TARGETS, 0) < 0 && errno != ENOENT ? -errno : tree_remove(top, COPIES);
}

static int complete(const struct journal *journal, int top, int scratch)
{
    int result = backups_move(journal, top, RECORD_FILES) ?: take_layers(top, scratch, true) ?: put_copies(top);
    return result
               ?: renameat(top, marked("pending", journal).text, top, RECORD_FILE) < 0 ? -errno
                                                                                       : 0;
}

static int finish_record(const struct journal *journal, int top, int scratch)
{
    struct short_name claim = marked("claim", journal), pending = marked("pending", journal);
    bool is_done = journal->stage == STAGE_DONE;
    if (faccessat(top, claim.text, F_OK, AT_EACCESS) == 0) {
        if (is_done)
            return unlinkat(top, RECORD_FILE, 0) == 0 || errno == ENOENT ? 0 : -errno;
        return take_layers(top, scratch, false) ?: unlinkat(top, claim.text, 0) < 0 ? -errno : 0;
    }
    if (!is_done || faccessat(top, pending.text, F_OK, AT_EACCESS) < 0)
        return 0;
    int result = complete(journal, top, scratch);
    if (result == -EACCES && owner_override_modes())
        result = complete(journal, top, scratch);
    if (result < 0) {
        report("this cannot be undone, nor can any earlier apply or discard: %s",
               strerror(-result));
        records_drop_all(journal->workspace);
    }
    records_trim(journal->workspace, false, NULL);
    return 0;
}

/* Returns the path of the record's file that the transaction has marked as `what`, or NULL. */
static char *find_marked(const struct journal *journal, const char *what)
{
    autofree char *folder = path_join(journal->workspace, RECORDS_FOLDER);
    autodir struct dir list = dir_open(AT_FDCWD, folder);
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *path =
            text_format("%s/%s/%s", folder, entry->d_name, marked(what, journal).text);
        if (path && access(path, F_OK) == 0)
            return steal_pointer(&path);
    }
    return NULL;
}

bool keep_has_claim(const struct journal *journal)
{
    autofree char *claim = find_marked(journal, "claim");
    return claim;
}

void keep_give_up(const struct journal *journal)
{
    autofree char *pending = find_marked(journal, "pending");
    if (pending && unlink(pending) == 0)
        records_drop_all(journal->workspace);
}

int keep_finish(const struct journal *journal, int scratch)
{
    autofree char *path = path_join(journal->workspace, RECORDS_FOLDER);
    autodir struct dir list = dir_open(AT_FDCWD, path);
    EACH_DIR_ENTRY (entry, &list) {
        autoclose int top = file_open_beneath(list.fd, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        int result = top < 0 ? 0 : finish_record(journal, top, scratch);
        if (result < 0)
            return result;
    }
    return list.error == -ENOENT ? 0 : list.error;
}
