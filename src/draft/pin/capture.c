/*
 * Git changes its worktree and index under a lock, and HEAD a moment later. So a capture counts if
 * none of git's files has changed since it began, or for longer than such a moment. While a lock is
 * there, the worktree must have come to rest too. Each attempt shares the last one's copies.
 */
#include "draft/pin/capture.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "draft/content.h"
#include "draft/pin/scan.h"
#include "ipc/layout.h"
#include "ipc/session_judge.h"

enum {
    QUIET_MS = 50,
    RETRY_MS = 100,
    PATIENCE_MS = 10000,
};

int pinner_open(struct pinner *pinner, const char *workspace, const json_t *session,
                struct error *err)
{
    *pinner = (struct pinner){workspace, session, .batches.dir = -1, .lock = -1};
    autofree char *path = path_join(workspace, LAYOUT_POLICY_SNAPSHOT);
    autobuffer struct buffer text = {0};
    int result = path ? file_read(AT_FDCWD, path, SIZE_MAX / 2, &text) : -ENOMEM;
    if ((result = result ?: batches_open(&pinner->batches, workspace, true)) < 0)
        return error_system(err, result, "cannot keep snapshots in %s", workspace);
    const char *name = json_get_string(session, "session");
    const char *profile = json_get_string(session, "profile");
    struct allow_list narrowed = {0};
    if ((pinner->policy = policy_restore(text.data, text.length, err)) &&
        (pinner->profile = policy_choose_profile(pinner->policy, profile, name, err)))
        pinner->judge = session_judge_new(pinner->policy, name, profile, session, &narrowed, err);
    allow_list_free(&narrowed);
    if (!pinner->judge || !pinner->profile)
        return error_value(err->number);
    const char *user = pinner->profile->user;
    if (user && pinner->profile->uid != geteuid() && initgroups(user, pinner->profile->gid) < 0)
        return error_system(err, errno, "cannot take on the groups of user %s", user);
    return 0;
}

void pinner_close(struct pinner *pinner)
{
    close_fd(&pinner->lock);
    batches_close(&pinner->batches);
    judge_free(steal_pointer(&pinner->judge));
    policy_unref(steal_pointer(&pinner->policy));
}

int pinner_lock(struct pinner *pinner, struct error *err)
{
    if (pinner->lock < 0 && (pinner->lock = batches_lock(&pinner->batches)) < 0)
        return error_system(err, pinner->lock, "cannot lock the snapshots in %s",
                            pinner->workspace);
    return 0;
}

/* The last snapshot of a source, taken for any session or for one that may read the same files. */
static char *latest_dir(const struct pinner *pinner, const char *host_dir, bool is_alike)
{
    autofree char *allow = json_dumps(json_object_get(pinner->session, "allow"), JSON_SORT_KEYS);
    autofree char *key =
        is_alike ? text_format("%s\n%s\n%s", host_dir, pinner->profile->name, allow ?: "")
                 : strdup(host_dir);
    return key ? text_format("%s/" SNAPSHOTS_FOLDER "/" SNAPSHOTS_LATEST "/%s", pinner->workspace,
                             origin_name(hash_stable(key, strlen(key))).text)
               : NULL;
}

static struct batch_ref read_latest(const struct pinner *pinner, const char *host_dir,
                                    bool is_alike)
{
    autofree char *dir = latest_dir(pinner, host_dir, is_alike);
    autofree char *path = dir ? path_join(dir, FORMAT_PIN) : NULL;
    PIN(pin);
    struct stat st;
    if (!path || pin_read(AT_FDCWD, path, &pin) < 0 || strcmp(pin.host_dir, host_dir) != 0 ||
        fstatat(pinner->batches.dir, batch_path(pin.root.batch, "").text, &st, 0) < 0)
        return (struct batch_ref){0};
    /* A loss of power may have cut the copies of an earlier boot short. */
    int64_t boot = clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME);
    bool is_whole =
        (int64_t)time_ns(st.st_mtim) > boot ||
        faccessat(pinner->batches.dir, batch_path(pin.root.batch, BATCH_SYNCED).text, F_OK, 0) == 0;
    return is_whole ? pin.root : (struct batch_ref){0};
}

/* Without these, the next capture only shares less. */
static void write_latest(const struct pinner *pinner, const struct pin *pin)
{
    for (int is_alike = 0; is_alike <= 1; is_alike++) {
        autofree char *path = latest_dir(pinner, pin->host_dir, is_alike);
        autoclose int dir =
            path && file_make_dirs(path, 0700) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
        if (batch_ref_equal(read_latest(pinner, pin->host_dir, is_alike), pin->root))
            utimensat(dir, FORMAT_PIN, NULL, 0);
        else if (pin_write(dir, FORMAT_PIN, pin) < 0)
            return;
    }
}

static int capture_one(struct scan *scan, struct capture *capture, struct builder *builder,
                       struct error *err)
{
    const struct pinner *pinner = scan->pinner;
    const char *host_dir = capture->manifest->host_dir;
    struct batch_ref alike = read_latest(pinner, host_dir, true);
    scan->capture = capture;
    scan->models[0] = capture->old ? capture->old->root : alike;
    scan->models[1] = capture->old && alike.batch ? alike : read_latest(pinner, host_dir, false);
    pin_free(&capture->pin);
    int result = scan_source(scan, err) ?: copy_scanned(scan, builder, err);
    if (result < 0)
        return result;
    struct pin *pin = &capture->pin;
    worktrees_read_heads(&scan->worktrees, host_dir, &pin->heads);
    pin->is_fixed = capture->old && capture->old->is_fixed;
    result = !(pin->host_dir = strdup(host_dir)) || pin->heads.failed
                 ? -ENOMEM
                 : builder_add_tree(builder, &scan->root, scan->models, &pin->root);
    return result < 0 ? error_system(err, result, "cannot take a snapshot of %s", host_dir) : 0;
}

#define EACH_STAMP(stamp, dir)                                                                     \
    for (const struct git_stamp *(stamp) = (struct git_stamp *)(dir)->stamps.data;                 \
         (stamp) && (char *)(stamp) < (dir)->stamps.data + (dir)->stamps.length; (stamp)++)

static void wait_for_quiet(const struct scan *scan)
{
    int64_t newest = 0;
    EACH_SCANNED_DIR (dir, scan) {
        EACH_STAMP (stamp, dir)
            newest = MAX(newest, stamp->ctime_ns);
    }
    int64_t age_ms = (clock_read_ns(CLOCK_REALTIME) - newest) / 1000000;
    if (age_ms < QUIET_MS)
        usleep((useconds_t)(QUIET_MS - MAX(age_ms, 0)) * 1000);
}

static bool has_changed(const struct scan *scan, const struct scanned_dir *dir)
{
    struct source_dir *open;
    if (scan->host->ops->dir_open(scan->host, dir->path, &open) < 0)
        return true;
    /* The worktree may have been listed before a stamp was taken. A file server's clock may be
     * ahead. */
    int64_t present = clock_read_ns(CLOCK_REALTIME);
    bool changed = false;
    EACH_STAMP (stamp, dir) {
        struct source_file now;
        changed |= (stamp->ctime_ns >= scan->began_ns && stamp->ctime_ns <= present) ||
                   open->ops->dir_stat(open, dir->names->names.data + stamp->name, &now) < 0 ||
                   now.st.st_ino != stamp->ino ||
                   (int64_t)time_ns(now.st.st_ctim) != stamp->ctime_ns;
    }
    open->ops->dir_close(open);
    return changed;
}

static bool was_git_at_rest(const struct scan *scan, bool is_worktree_at_rest)
{
    wait_for_quiet(scan);
    EACH_SCANNED_DIR (dir, scan) {
        if ((dir->is_locked && !is_worktree_at_rest) ||
            (dir->stamps.length && has_changed(scan, dir)))
            return false;
    }
    return !worktrees_are_changing(&scan->worktrees, scan->capture->manifest->host_dir,
                                   scan->began_ns);
}

/* -EAGAIN if git was at work. */
static int attempt(struct pinner *pinner, struct capture *captures, size_t count, bool is_first,
                   struct error *err)
{
    autofree struct scan *scans = calloc(count + 1, sizeof *scans);
    if (!scans)
        return error_set(err, ENOMEM, "out of memory");
    BUILDER(builder, &pinner->batches);
    int64_t began = clock_read_ns(CLOCK_REALTIME_COARSE);
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++) {
        scans[i] = (struct scan){pinner, .began_ns = began};
        result = capture_one(&scans[i], &captures[i], &builder, err);
    }
    if (result == 0 && (result = builder_finish(&builder)) < 0)
        error_fill_system(err, result, "cannot store a snapshot in %s", pinner->workspace);
    if (builder.is_stored)
        pinner->last_batch = builder.batch;
    for (size_t i = 0; result == 0 && i < count; i++) {
        captures[i].pin.serial = (uint64_t)began;
        write_latest(pinner, &captures[i].pin);
    }
    for (size_t i = 0; i < count; i++) {
        if (result == 0 && !was_git_at_rest(&scans[i], !is_first && !builder.is_stored))
            result = error_set(err, EAGAIN, "git is at work in %s", captures[i].manifest->host_dir);
        scan_free(&scans[i]);
    }
    return result;
}

int pin_capture(struct pinner *pinner, struct capture *captures, size_t count, struct error *err)
{
    bool was_locked = pinner->lock >= 0;
    mode_t mask = umask(0);
    clock_gettime(CLOCK_REALTIME, &pinner->began);
    int result = pinner_lock(pinner, err) ?: attempt(pinner, captures, count, true, err);
    for (int64_t deadline = clock_monotonic_ms() + PATIENCE_MS;
         result == -EAGAIN && clock_monotonic_ms() < deadline;) {
        usleep(RETRY_MS * 1000);
        result = attempt(pinner, captures, count, false, err);
    }
    umask(mask);
    if (!was_locked)
        close_fd(&pinner->lock);
    if (result != -EAGAIN)
        return result;
    return error_set(err, EBUSY,
                     "cannot take a snapshot while the host's git keeps changing the repository "
                     "(%s); try again when it has finished",
                     err->message);
}
