#include "draft/review/apply/transaction.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/checkpoint/rewind.h"
#include "draft/content.h"
#include "draft/owner.h"
#include "draft/review/apply/rebuild.h"
#include "draft/review/apply/steps.h"
#include "draft/review/undo/keep.h"
#include "ipc/layout.h"
#include "ipc/review_program.h"

struct layer_visit {
    const struct journal *journal;
    const char *dir, *name; /* the session's drafts, and the layer in there */
    int drafts, scratch, top;
    struct error *err;
};

static int open_part(const struct journal *journal, const char *part)
{
    autofree char *path = layout_session(journal->workspace, journal->id, part);
    int fd = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return fd < 0 ? -errno : fd;
}

/* A session that has been closed has none. */
static int each_layer(const struct journal *journal, int (*act)(const struct layer_visit *),
                      struct error *err)
{
    autofree char *dir = layout_session(journal->workspace, journal->id, "draft");
    autoclose int drafts = open_part(journal, "draft");
    autoclose int scratch = open_part(journal, DRAFT_SCRATCH);
    if (drafts == -ENOENT)
        return 0;
    autodir struct dir list = content_open_dir(drafts, "");
    int result = 0;
    EACH_DIR_ENTRY (entry, &list) {
        autoclose int top = file_open_beneath(drafts, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        struct layer_visit visit = {journal, dir, entry->d_name, drafts, scratch, top, err};
        if ((result = top < 0 ? top : act(&visit)) != 0)
            break;
    }
    result = result ?: list.error;
    if (result < 0 && result != -EPROTO)
        return error_system(err, result, "cannot change the draft of session %s", journal->session);
    return result;
}

static int check_version(const struct layer_visit *visit)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    autofree char *dir = path_join(visit->dir, visit->name);
    return manifest_read(visit->top, dir ? dir : visit->name, &manifest, visit->err) == -EPROTO
               ? -EPROTO
               : 0;
}

static int hold(const struct layer_visit *visit)
{
    return mknodat(visit->top, FORMAT_HELD, S_IFREG | 0600, 0) == 0 || errno == EEXIST ? 0 : -errno;
}

static int release(const struct layer_visit *visit)
{
    return unlinkat(visit->top, FORMAT_HELD, 0) == 0 || errno == ENOENT ? 0 : -errno;
}

/* Under --pin, an empty draft still has its base. */
static int make_successor(const struct layer_visit *visit)
{
    if (mkdirat(visit->scratch, visit->name, 0700) < 0)
        return -errno;
    PIN(pin);
    if (pin_read(visit->top, FORMAT_PIN, &pin) < 0 || !pin.is_fixed)
        return 0;
    autoclose int top = file_open_beneath(visit->scratch, visit->name, O_PATH, 0, 0);
    return top < 0 ? top : pin_write(top, FORMAT_PIN, &pin);
}

/* For a layer that changes past its log: the next checkpoint must look at all of it. */
static int mark_unsaved(int dir, const char *layer)
{
    autofree char *path = content_join(layer, FORMAT_SAVED);
    return path && (unlinkat(dir, path, 0) == 0 || errno == ENOENT) ? 0 : -errno;
}

/* A successor is not held, so a layer is never exchanged twice. */
static int exchange(const struct layer_visit *visit)
{
    if (faccessat(visit->top, FORMAT_HELD, F_OK, AT_EACCESS) < 0 || visit->scratch < 0)
        return 0;
    if (faccessat(visit->scratch, visit->name, F_OK, AT_EACCESS) < 0 && errno == ENOENT)
        return 0;
    int result =
        mark_unsaved(visit->drafts, visit->name) ?: mark_unsaved(visit->scratch, visit->name);
    if (result < 0)
        return result;
    if (renameat2(visit->scratch, visit->name, visit->drafts, visit->name, RENAME_EXCHANGE) == 0)
        return 0;
    return errno == ENOENT ? 0 : -errno;
}

void transaction_sweep(const char *workspace, uint64_t session)
{
    autofree char *dir = layout_session(workspace, session, DRAFT_SCRATCH);
    autofree char *journal = path_join(workspace, DRAFT_JOURNAL);
    if (!dir || !journal || access(journal, F_OK) == 0)
        return;
    int result = tree_remove(AT_FDCWD, dir);
    if (result < 0)
        report("cannot remove %s: %s", dir, strerror(-result));
    records_sweep(workspace);
}

int transaction_begin(struct journal *journal, const struct review *review, struct error *err)
{
    *journal = (struct journal){review->workspace, review->session, review->id};
    if (getrandom(&journal->token, sizeof journal->token, 0) < 0)
        return error_system(err, errno, "cannot get a random number");
    autofree char *scratch = layout_session(review->workspace, review->id, DRAFT_SCRATCH);
    int result =
        scratch ? tree_remove(AT_FDCWD, scratch) ?: file_make_dirs(scratch, 0700) : -ENOMEM;
    if (result < 0)
        return error_system(err, result, "cannot make a folder in %s", review->workspace);
    result = each_layer(journal, check_version, err) ?: journal_save(journal, STAGE_PREPARING, err);
    if (result == 0 && (result = each_layer(journal, hold, err)) < 0)
        return transaction_finish_or_undo(journal, err) ?: result;
    return result;
}

/* After a power cut, a successor whose records had not reached the disk could not be read. */
static int sync_successors(const struct journal *journal, struct error *err)
{
    autoclose int dir = open(journal->workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 || syncfs(dir) < 0
               ? error_system(err, errno, "cannot write in %s", journal->workspace)
               : 0;
}

static int build_successors(const struct journal *journal, const struct review *review,
                            struct error *err)
{
    autoclose int scratch = open_part(journal, DRAFT_SCRATCH);
    bool keeps_any = false;
    EACH_OVERLAY (overlay, review) {
        if (scratch < 0 || mkdirat(scratch, overlay->name, 0700) < 0)
            return error_system(err, scratch < 0 ? scratch : errno, "cannot make a folder in %s",
                                journal->workspace);
        autoclose int top = file_open_beneath(scratch, overlay->name, O_PATH, 0, 0);
        int result = rebuild_layer(review, overlay, top, err);
        if (result < 0)
            return result;
        keeps_any |= !content_is_empty(top);
    }
    return keeps_any ? sync_successors(journal, err) : 0;
}

/* The last step must not be the first to find out. */
static int check_exchange(const struct journal *journal, struct error *err)
{
    autoclose int scratch = open_part(journal, DRAFT_SCRATCH);
    if (scratch < 0 || mknodat(scratch, "one", S_IFREG | 0600, 0) < 0 ||
        mknodat(scratch, "other", S_IFREG | 0600, 0) < 0)
        return error_system(err, scratch < 0 ? scratch : errno, "cannot write in %s",
                            journal->workspace);
    if (renameat2(scratch, "one", scratch, "other", RENAME_EXCHANGE) == 0)
        return 0;
    return error_system(err, errno,
                        "nothing was changed; drafts need a state directory on a file system "
                        "that can exchange two names, such as ext4, XFS or Btrfs, and %s cannot",
                        journal->workspace);
}

/* From here on, stopping would take as long as finishing. */
static void block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

int transaction_place(struct journal *journal, struct error *err)
{
    block_signals();
    if (!journal_count(journal))
        return 0;
    /* Staging has added to the steps that make a file, and to no others. */
    bool makes_any = false;
    for (size_t i = 0; i < journal_count(journal); i++)
        makes_any |= journal_step(journal, i)->new_mode != 0;
    return (makes_any ? journal_save : journal_set_stage)(journal, STAGE_PLACING, err)
               ?: steps_place(journal, err);
}

int transaction_commit(struct journal *journal, const struct review *review, struct error *err)
{
    int result = steps_stage(journal, review, err) ?: steps_verify(journal, review, err);
    result = result ?: check_exchange(journal, err) ?: transaction_place(journal, err);
    if ((result = result ?: build_successors(journal, review, err)) < 0)
        return result;
    keep_prepare(journal, review);
    return steps_check_old(journal, err) ?: journal_set_stage(journal, STAGE_DONE, err);
}

int transaction_commit_empty(struct journal *journal, struct error *err)
{
    int result = check_exchange(journal, err) ?: each_layer(journal, make_successor, err);
    if (result < 0)
        return result;
    keep_prepare(journal, NULL);
    return journal_set_stage(journal, STAGE_DONE, err);
}

int transaction_open_scratch(const struct journal *journal, struct error *err)
{
    int scratch = open_part(journal, DRAFT_SCRATCH);
    return scratch < 0
               ? error_system(err, scratch, "cannot open a folder in %s", journal->workspace)
               : scratch;
}

/* Gives each successor a held layer to be exchanged with, and sees to it that none is held. */
static int match_successors(const struct journal *journal)
{
    autofree char *dir = layout_session(journal->workspace, journal->id, "draft");
    int result = dir ? file_make_dirs(dir, 0700) : -ENOMEM;
    autoclose int drafts = open_part(journal, "draft");
    autoclose int scratch = open_part(journal, DRAFT_SCRATCH);
    autodir struct dir list = content_open_dir(scratch, "");
    EACH_DIR_ENTRY (entry, &list) {
        const char *name = entry->d_name;
        autoclose int next = file_open_beneath(scratch, name, O_PATH | O_DIRECTORY, 0, 0);
        if (result < 0 || *name == '.' || next == -ENOTDIR)
            continue;
        if (mkdirat(drafts, name, 0700) < 0 && errno != EEXIST)
            return -errno;
        autoclose int top = file_open_beneath(drafts, name, O_PATH | O_DIRECTORY, 0, 0);
        result =
            hold(&(struct layer_visit){.top = top}) ?: release(&(struct layer_visit){.top = next});
    }
    return result ?: list.error;
}

int transaction_commit_built(struct journal *journal, struct error *err)
{
    int result = match_successors(journal);
    if (result < 0)
        return error_system(err, result, "cannot change the draft of session %s", journal->session);
    result = check_exchange(journal, err) ?: sync_successors(journal, err);
    block_signals();
    return result ?: steps_check_old(journal, err) ?: journal_set_stage(journal, STAGE_DONE, err);
}

int transaction_commit_staged(struct journal *journal, struct error *err)
{
    block_signals();
    return journal_set_stage(journal, STAGE_DONE, err);
}

/*
 * An origin without content knows its file by the ctime, which the links and renames of an undone
 * step have moved. It would take that for a change by the host.
 */
static void renew_stamp(const struct journal *journal, int drafts, size_t index, struct site *site)
{
    const struct step *step = journal_step(journal, index);
    autofree char *name = content_join(step->layer, FORMAT_BASE);
    autoclose int base = name ? file_open_beneath(drafts, name, O_PATH, 0, 0) : -1;
    struct origin origin;
    if (base < 0 || origin_read(base, origin_key(step->path), &origin, NULL) < 0)
        return;
    autofree char *path = origin.path;
    struct side now;
    if (origin.kept || origin.ctime_ns != step->old_ctime_ns ||
        site_enter(site, journal, index) < 0 ||
        side_of_host(&now, &(struct roots){.host = site->host}, path) < 0)
        return;
    origin.ctime_ns = now.ctime_ns;
    if (mark_unsaved(drafts, step->layer) < 0 || origin_write(base, &origin, NULL) < 0)
        report("%s/%s will count as changed by the host", step->host_dir, path);
}

static int check_held(const struct layer_visit *visit)
{
    return faccessat(visit->top, FORMAT_HELD, F_OK, AT_EACCESS) < 0;
}

/*
 * After the kill, `git clean` or `git reset --hard` may have taken new files from the source. The
 * draft then has the only copy and must not be dropped, so the work is undone if no layer was
 * exchanged yet.
 */
static bool must_turn_back(const struct journal *journal)
{
    return journal->is_recovered && journal->stage == STAGE_DONE &&
           each_layer(journal, check_held, NULL) == 0 && steps_were_disturbed(journal);
}

/* Once a layer was exchanged, only the others can turn back. A released one is not exchanged. */
static int turn_back_layer(const struct layer_visit *visit)
{
    struct journal part = *visit->journal;
    part.only_layer = visit->name;
    if (faccessat(visit->top, FORMAT_HELD, F_OK, AT_EACCESS) < 0 || !steps_were_disturbed(&part))
        return 0;
    report("one source was changed after the kill, so its part is undone and stays in the draft");
    keep_give_up(&part);
    return steps_roll_back(&part, visit->err) ?: release(visit);
}

static int finish_or_undo(struct journal *journal, struct error *err)
{
    int result = must_turn_back(journal) ? journal_set_stage(journal, STAGE_PLACING, err) : 0;
    if (result == 0 && journal->stage == STAGE_PLACING)
        result = steps_roll_back(journal, err) ?: journal_set_stage(journal, STAGE_PREPARING, err);
    if (result == 0 && journal->stage == STAGE_DONE && journal->is_recovered)
        result = each_layer(journal, turn_back_layer, err);
    result = result ?: steps_clean(journal, err);
    autoclose int scratch = open_part(journal, DRAFT_SCRATCH);
    if (result == 0 && journal->stage == STAGE_DONE)
        result = rewind_finish(journal->workspace, journal->id, scratch, err)
                     ?: each_layer(journal, exchange, err);
    if (result < 0)
        return result;
    if ((result = keep_finish(journal, scratch)) < 0)
        return error_system(err, result, "cannot change an undo record in %s", journal->workspace);
    if ((result = backups_remove(journal)) < 0)
        return error_system(err, result, "cannot remove a folder in %s", journal->workspace);
    autoclose int drafts = open_part(journal, "draft");
    SITE(site);
    bool may_be_undone = journal->stage != STAGE_DONE || journal->is_recovered;
    for (size_t i = 0; may_be_undone && i < journal_count(journal); i++) {
        if (S_ISREG(journal_step(journal, i)->old_mode))
            renew_stamp(journal, drafts, i, &site);
    }
    return each_layer(journal, release, err) ?: journal_remove(journal, err);
}

int transaction_finish_or_undo(struct journal *journal, struct error *err)
{
    int result = finish_or_undo(journal, err);
    return result == -EACCES && owner_override_modes() ? finish_or_undo(journal, err) : result;
}
