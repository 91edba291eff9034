/* sbxfs apply --branch. */
#include "draft/review/commits/branch.h"

#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/draft/actions.h"
#include "cli/draft/commands.h"
#include "draft/owner.h"
#include "draft/review/audit_note.h"
#include "draft/review/commits/committed.h"
#include "draft/review/commits/refs.h"
#include "draft/review/commits/untaken.h"
#include "draft/review/draft_session.h"
#include "draft/review/git_config.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"
#include "draft/review/undo/keep.h"
#include "draft/review/writable.h"

struct new_branches {
    const char *name, *from;
    struct gitdirs gitdirs;
    struct buffer branches; /* of struct branch, at most one for a git directory */
    struct review *review;
    bool is_dry_run;
    json_t *made; /* with --json, an array that takes the place of the lines on stdout */
};

static void plan_free(struct new_branches *plan)
{
    gitdirs_close(&plan->gitdirs);
    buffer_free(&plan->branches);
    json_decref(plan->made);
}

#define EACH_BRANCH(each, plan)                                                                    \
    for (struct branch * (each) = (struct branch *)(plan)->branches.data;                          \
         (each) && (char *)(each) < (plan)->branches.data + (plan)->branches.length; (each)++)

static void warn_of_reverts(const struct branch *branch)
{
    autofree char *top = requester_path(branch->repository->top);
    requester_note(
        "warning: the draft of session %s is not pinned, and HEAD in %s has moved since the "
        "draft began; its commits may revert the host's, so before you merge the branch, "
        "read: git log -p HEAD..%s",
        branch->gitdir->review->session, top ?: "", branch->name);
}

static int consider(struct new_branches *plan, struct repository *repository, struct error *err)
{
    EACH_BRANCH (known, plan) {
        if (gitdir_belongs_to(known->gitdir, repository))
            return 0;
    }
    struct gitdir *gitdir;
    LL_FOREACH (plan->gitdirs.first, gitdir) {
        struct branch branch = {plan->name, repository, gitdir};
        int result =
            gitdir_belongs_to(gitdir, repository) ? branch_find_tip(&branch, plan->from, err) : 0;
        if (result == 0)
            continue;
        if (result < 0 || (result = branch_check_name(&branch, err)) < 0)
            return result;
        if (!writable_allows_branch(plan->review, repository, plan->name))
            return requester_refuse(err, EPERM, "invalid_request",
                                    "refs/heads/%s: " WRITABLE_REFUSAL, plan->name);
        if ((branch.host_moved = branch_has_host_moved(&branch)))
            warn_of_reverts(&branch);
        buffer_append(&plan->branches, &branch, sizeof branch);
        break;
    }
    return plan->branches.failed
               ? error_system(err, ENOMEM, "cannot make the branch %s", plan->name)
               : 0;
}

/* A confined requester learns nothing of what is hidden, or lies behind a symlink of the host. */
static bool may_name(struct review *review, const char *in_workspace, const char *dir)
{
    if (!requester.is_confined)
        return true;
    autofree char *real = realpath(dir, NULL);
    struct judge *judge = review->find_judge(review, &(struct error){0});
    return real && strcmp(real, dir) == 0 && judge &&
           judge_path(judge, in_workspace, JUDGE_DIR).level >= VERDICT_PASSAGE;
}

static int consider_named(struct new_branches *plan, struct review *review, const char *path,
                          struct error *err)
{
    autofree char *in_workspace = review_workspace_path(review, path, err);
    if (!in_workspace)
        return -EINVAL;
    autofree char *dir = *in_workspace ? gitdir_from_workspace(review, in_workspace) : NULL;
    if (!dir && review_may_locate(path))
        dir = review_locate(review, path);
    struct repository *repository = NULL;
    if (!dir || !may_name(review, in_workspace, dir) ||
        repository_find(review, dir, &repository) < 0 || !repository)
        return requester_refuse(err, ENOENT, "invalid_request", "%s is not in a git repository",
                                path);
    return consider(plan, repository, err);
}

/* A linked worktree's git directory is a mount of its own, in which the session has no HEAD. */
static bool is_worktree(const struct repository *repository)
{
    return !repository->dir || strcmp(repository->dir, repository->top) != 0;
}

static int read_whole_draft(struct review *review, struct error *err)
{
    review_close(review);
    int result = review_open(review, err) ?: review_scan(review, err);
    return result ?: review_choose(review, (char *[]){NULL}, false, err);
}

static int find_branches(struct new_branches *plan, struct draft_session *session,
                         struct error *err)
{
    struct review *review = &session->review;
    int result = read_whole_draft(review, err) ?: gitdirs_open(review, &plan->gitdirs, err);
    for (char *const *path = session->paths; *path && result == 0; path++)
        result = consider_named(plan, review, *path, err);
    if (result < 0 || *session->paths)
        return result;
    /* The session may have committed without changing a file of the worktree. */
    const struct workspace *workspace = client_workspace(session->client);
    struct repository *repository = NULL;
    if (workspace->builtin && repository_find(review, workspace->origin, &repository) == 0 &&
        repository)
        result = consider(plan, repository, err);
    for (int bare = 0; bare < 2; bare++) {
        LL_FOREACH (review->repositories, repository) {
            if (result == 0 && is_worktree(repository) != bare)
                result = consider(plan, repository, err);
        }
    }
    return result;
}

/* A change is safe in a new branch, or in what its worktree has checked out once that is taken. */
static int cross_off(const struct new_branches *plan, const struct worktree *worktree,
                     struct error *err)
{
    struct object_id head;
    int result = refs_resolve(worktree->gitdir, worktree->prefix, "HEAD", &head, err);
    if (result == 0 && *head.hex)
        result = committed_cross_off(&plan->gitdirs, worktree, &head, true, err);
    EACH_BRANCH (branch, plan) {
        if (result == 0 && branch->commits && strcmp(branch->repository->top, worktree->top) == 0 &&
            strcmp(branch->tip.hex, head.hex) != 0)
            result = committed_cross_off(&plan->gitdirs, worktree, &branch->tip, false, err);
    }
    return result;
}

/* A draft whose every change is in a commit that the host has can be closed. */
static void report_rest(const struct new_branches *plan, const struct review *review)
{
    const struct worktree *worktree;
    struct error err;
    LL_FOREACH (plan->gitdirs.worktrees, worktree) {
        if (worktree->gitdir && cross_off(plan, worktree, &err) < 0)
            report("cannot tell which changes in %s are committed: %s", worktree->top, err.message);
    }
    size_t uncommitted = 0;
    bool any_untaken = false;
    EACH_OVERLAY (overlay, review) {
        size_t before = uncommitted;
        EACH_CHANGE (change, overlay)
            uncommitted += (change->fate == FATE_CHOSEN ||
                            (change->fate == FATE_UNCHOSEN && change->is_withheld)) &&
                           change_is_real(change) != 0;
        bool untaken = untaken_in(&plan->gitdirs, overlay);
        any_untaken |= untaken;
        if (uncommitted == before && !untaken)
            unlinkat(overlay->roots.folders.top, FORMAT_CHANGED, 0);
    }
    if (uncommitted)
        requester_note("left out: %zu uncommitted change%s", uncommitted, plural(uncommitted));
    if (any_untaken)
        untaken_report_all(&plan->gitdirs,
                           "left out: the commits of other refs; to take them, run");
    config_changes_report(review);
}

static int create(const struct draft_session *session, const struct branch *branch,
                  struct error *err)
{
    int result = branch_create(branch, err);
    if (result == 0)
        audit_note_add(session->client, session->review.session, "apply",
                       "made branch %s at %s in %s", branch->name, branch->tip.hex,
                       branch->repository->top);
    return result;
}

static void keep_for_undo(const struct new_branches *plan, const struct review *review,
                          struct record *record)
{
    *record = (struct record){ACTION_BRANCH, review->id, review->session};
    EACH_BRANCH (branch, plan) {
        struct made_branch made = {branch->repository->top, branch->name, branch->tip.hex};
        if (branch->commits)
            buffer_append(&record->branches, &made, sizeof made);
    }
    if (record->branches.length)
        keep_branches(record, review->workspace);
}

static void announce(const struct new_branches *plan, const struct branch *branch)
{
    autofree char *path = requester_path(branch->repository->top);
    autofree char *top = text_escape(branch->repository->top);
    autofree char *name = text_escape(branch->name);
    if (plan->made)
        json_array_append_new(plan->made,
                              json_pack("{so so ss sI so*}", "repository", json_text(path),
                                        "branch", json_text(branch->name), "commit",
                                        branch->tip.hex, "commits", (json_int_t)branch->commits,
                                        "host_moved", branch->host_moved ? json_true() : NULL));
    else
        printf("%s branch %s with %lu commit%s in %s\n", plan->is_dry_run ? "would make" : "made",
               name ?: "", branch->commits, plural(branch->commits), top ?: "");
    fflush(stdout);
    if (branch->lfs_missing)
        requester_note(
            "its commits point to %zu LFS object%s that neither the draft nor the host has; try "
            "git lfs fetch",
            branch->lfs_missing, plural(branch->lfs_missing));
}

static int refuse(const struct new_branches *plan, const struct review *review, struct error *err)
{
    const char *session = review->session;
    if (untaken_report_all(&plan->gitdirs, "to take the draft's commits, run"))
        return requester_refuse(err, ENOENT, "invalid_request",
                                "no branch was made: the draft has no new commits at %s",
                                plan->from);
    return requester_refuse(
        err, ENOENT, "invalid_request",
        "the draft of session %s has no new commits at %s in a repository of the host; "
        "commit in the session, or take its files with: sbxfs apply %s",
        session, plan->from, session);
}

static int bring_in(struct draft_session *session, const struct apply_options *options,
                    json_t **object, struct error *err)
{
    AUTO(plan_free)
    struct new_branches plan = {options->branch,
                                options->from ?: "HEAD",
                                {.lock = -1},
                                .review = &session->review,
                                .is_dry_run = options->is_dry_run};
    if (object && !(plan.made = json_array()))
        return error_system(err, ENOMEM, "cannot make the branch %s", plan.name);
    int result = find_branches(&plan, session, err);
    EACH_BRANCH (branch, &plan)
        result = result ?: plan.is_dry_run ? branch_count(branch, err) : branch_import(branch, err);
    autorecord struct record record = {0};
    if (result == 0 && !plan.is_dry_run)
        keep_for_undo(&plan, &session->review, &record);
    size_t made = 0;
    EACH_BRANCH (branch, &plan) {
        if (result < 0 || !branch->commits ||
            (!plan.is_dry_run && (result = create(session, branch, err)) < 0))
            continue;
        announce(&plan, branch);
        made++;
    }
    if (!made && record.dir && record_drop(record.dir) < 0)
        report("cannot remove the undo record %s", record.dir);
    if (made && object) {
        json_decref(*object);
        *object = json_pack("{ss sb sO}", "session", session->review.session, "dry_run",
                            plan.is_dry_run, "branches", plan.made);
    }
    if (result < 0 || !made)
        return result ?: refuse(&plan, &session->review, err);
    if (!plan.is_dry_run)
        report_rest(&plan, &session->review);
    return 0;
}

int apply_commits(struct draft_session *session, const struct apply_options *options,
                  json_t **object, struct error *err)
{
    int result = bring_in(session, options, object, err);
    return result == -EACCES && owner_override_modes() ? bring_in(session, options, object, err)
                                                       : result;
}

int untaken_main(const struct arguments *args)
{
    DRAFT_SESSION(session);
    struct error err;
    if ((draft_session_open(&session, arguments_get(args, "policy"), args->operands, false, &err)
             ?: read_whole_draft(&session.review, &err)) < 0)
        return command_fail(&err);
    untaken_report(&session.review, "to take the draft's commits, run");
    return EXIT_REFUSED;
}
