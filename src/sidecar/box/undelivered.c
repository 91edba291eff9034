
#include "sidecar/box/undelivered.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/layout.h"
#include "sidecar/box/deliver.h"
#include "sidecar/box/names.h"

#define EXPECTED ".expected"
#define UNREPORTED ".unreported"

static char *path_of(const char *workspace, const char *run, const char *suffix)
{
    return text_format("%s/undelivered/%s%s", workspace, run, suffix);
}

static char *outbox_of(const struct run_location *where)
{
    autofree char *part = text_format("runs/%s/outbox", where->run);
    return part ? layout_session(where->workspace, where->session_id, part) : NULL;
}

bool undelivered_exists(const struct run_location *where)
{
    autofree char *outbox = outbox_of(where),
                  *path = run_store_path(where->workspace, where->run_id);
    bool found = outbox && dir_has_entries(AT_FDCWD, outbox);
    struct run_store *store = !found && path && access(path, F_OK) == 0
                                  ? run_store_open(where->workspace, where->run_id, NULL)
                                  : NULL;
    for (size_t i = 0; store && i < store->artifact_count; i++)
        found |= store->artifacts[i].state == ARTIFACT_OFFERED;
    run_store_close(store);
    return found;
}

int undelivered_expect(const struct run_location *where, struct error *err)
{
    autofree char *dir = path_of(where->workspace, where->run, "");
    autofree char *mark = path_of(where->workspace, where->run, EXPECTED);
    int result = dir && mark ? file_make_dirs(dir, 0700) : -ENOMEM;
    autoclose int fd = result < 0 ? -1 : open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, result < 0 ? result : errno, "cannot write to %s",
                            where->workspace);
    return 0;
}

bool undelivered_is_expected(const struct run_location *where)
{
    autofree char *mark = path_of(where->workspace, where->run, EXPECTED);
    return !mark || access(mark, F_OK) == 0;
}

void undelivered_cancel(const struct run_location *where)
{
    autofree char *dir = path_of(where->workspace, where->run, "");
    autofree char *mark = path_of(where->workspace, where->run, EXPECTED);
    if (dir && mark && rmdir(dir) == 0)
        unlink(mark);
}

/* Renames the directory `from` to the first free numbering of `name` in `dir`. */
static int move_into(const char *from, const char *dir, const char *name, struct error *err)
{
    for (unsigned number = 1;; number++) {
        autofree char *numbered = name_numbered(name, number);
        autofree char *to = numbered ? path_join(dir, numbered) : NULL;
        if (to && rename(from, to) == 0)
            return 0;
        if (!to || (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR))
            return error_system(err, errno, "cannot move %s to %s", from, dir);
    }
}

enum {
    DEPTH_MAX = 256 /* each level costs two descriptors */
};

static void rename_if_reserved(int dir, const char *name)
{
    for (unsigned number = 2; name_is_reserved(name); number++) {
        autofree char *numbered = name_numbered(name, number);
        if (!numbered || file_rename_new(dir, name, dir, numbered, RENAME_AFTER_CHECK) != -EEXIST)
            return;
    }
}

static void sanitize_entry(int dir, const char *name, unsigned depth);

static void sanitize_directory(int fd, unsigned depth)
{
    /* Below a directory that nobody may enter, nothing runs by accident. */
    chmod(file_fd_path(fd).text, depth < DEPTH_MAX ? 0700 : 0);
    if (depth >= DEPTH_MAX)
        return;
    autodir struct dir listing = dir_open(fd, "");
    EACH_DIR_ENTRY (entry, &listing)
        sanitize_entry(fd, entry->d_name, depth + 1);
}

static void sanitize_entry(int dir, const char *name, unsigned depth)
{
    struct stat st;
    autoclose int fd = file_open_beneath(dir, name, O_PATH, 0, 0);
    if (fd < 0 || fstat(fd, &st) < 0)
        return;
    if (S_ISREG(st.st_mode)) {
        chmod(file_fd_path(fd).text, 0600);
    } else if (S_ISDIR(st.st_mode)) {
        sanitize_directory(fd, depth);
        unlinkat(dir, name, AT_REMOVEDIR);
    } else {
        unlinkat(dir, name, 0);
    }
    rename_if_reserved(dir, name);
}

/*
 * Makes what a job left as safe to look at as a delivery, without copying it. Only regular files
 * stay, and the directories that lead to one. They become private to their owner and readable, no
 * file stays executable, and names that box/names.h reserves get a number. It follows no symlink,
 * even if the job is still changing the tree.
 */
static void sanitize_tree(const char *path)
{
    autoclose int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        sanitize_directory(fd, 0);
}

static int keep_outbox(const struct run_location *where, const char *dir, struct error *err)
{
    autofree char *outbox = outbox_of(where);
    if (!outbox)
        return error_system(err, ENOMEM, "cannot keep the outbox");
    sanitize_tree(outbox);
    return dir_has_entries(AT_FDCWD, outbox) ? move_into(outbox, dir, "outbox", err) : 0;
}

static int deliver_offered(struct run_store *store, const char *dir, struct error *err)
{
    autofree bool *chosen = calloc(store->artifact_count + 1, sizeof *chosen);
    if (!chosen)
        return error_system(err, ENOMEM, "cannot keep the artifacts");
    int result = deliver_recover(store, err);
    for (size_t i = 0; i < store->artifact_count; i++)
        chosen[i] = store->artifacts[i].state == ARTIFACT_OFFERED;
    if (result < 0 || !memchr(chosen, true, store->artifact_count))
        return result;
    return deliver(store, chosen, dir, err);
}

static int keep_artifacts(const struct run_location *where, const char *dir, struct error *err)
{
    autofree char *path = run_store_path(where->workspace, where->run_id);
    if (!path)
        return error_system(err, ENOMEM, "cannot keep the artifacts");
    if (access(path, F_OK) < 0)
        return 0;
    struct run_store *store = run_store_open(where->workspace, where->run_id, err);
    /* On a full disk nothing can be copied, but the stored content and its ledger can be moved. */
    int result =
        store && deliver_offered(store, dir, err) == 0 ? 0 : move_into(path, dir, "artifacts", err);
    run_store_close(store);
    return result;
}

int undelivered_keep(const struct run_location *where, struct error *err)
{
    autofree char *dir = path_of(where->workspace, where->run, "");
    autofree char *mark = path_of(where->workspace, where->run, EXPECTED);
    autofree char *unreported = path_of(where->workspace, where->run, UNREPORTED);
    autoclose int lock = dir && mark && unreported ? open(mark, O_RDWR | O_CLOEXEC) : -1;
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return errno == ENOENT ? 0 : error_system(err, errno, "cannot keep the run's results");
    if (!undelivered_is_expected(where))
        return 0;

    /* The user may have removed the folder, which was empty. */
    int result = file_make_dirs(dir, 0700);
    if (result < 0)
        return error_system(err, result, "cannot make %s", dir);
    result = keep_outbox(where, dir, err);
    int kept = keep_artifacts(where, dir, result < 0 ? NULL : err);
    if (result < 0 || kept < 0)
        return result < 0 ? result : kept;
    if (rmdir(dir) == 0 || rename(mark, unreported) < 0)
        unlink(mark);
    return 0;
}

char *undelivered_find(const char *workspace, const char *run)
{
    autofree char *dir = path_of(workspace, run, "");
    return dir && dir_has_entries(AT_FDCWD, dir) ? steal_pointer(&dir) : NULL;
}

static struct dir open_folder(const char *workspace)
{
    autofree char *path = path_of(workspace, "", "");
    return dir_open(AT_FDCWD, path);
}

json_t *undelivered_list(const char *workspace)
{
    json_t *list = json_array();
    autodir struct dir folder = open_folder(workspace);
    EACH_DIR_ENTRY (entry, &folder) {
        autofree char *dir = undelivered_find(workspace, entry->d_name);
        if (dir)
            json_array_append_new(list, json_text(dir));
    }
    return list;
}

void undelivered_mark_reported(const char *workspace, const char *run)
{
    autofree char *unreported = path_of(workspace, run, UNREPORTED);
    if (unreported)
        unlink(unreported);
}

void undelivered_report(const char *workspace)
{
    autodir struct dir folder = open_folder(workspace);
    EACH_DIR_ENTRY (entry, &folder) {
        if (!text_ends_with(entry->d_name, UNREPORTED))
            continue;
        autofree char *run = strndup(entry->d_name, strlen(entry->d_name) - strlen(UNREPORTED));
        autofree char *dir = run ? undelivered_find(workspace, run) : NULL;
        if (dir)
            report(
                "an earlier run ended before it could deliver all its results; the rest is in %s",
                dir);
        if (run)
            undelivered_mark_reported(workspace, run);
    }
}
