/* sbxfs apply --branch. */
#include "draft/review/branch.h"

#include <fcntl.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/draft/commands.h"
#include "cli/draft/subject.h"
#include "draft/owner.h"
#include "draft/review/transaction.h"

static int consider(const struct review *review, struct repository *repository, const char *name,
                    struct buffer *branches, struct error *err)
{
    for (size_t at = 0; at < branches->length; at += sizeof(struct branch)) {
        const struct repository *known = ((struct branch *)(branches->data + at))->repository;
        if (repository->common && strcmp(known->common, repository->common) == 0)
            return 0;
    }
    struct branch branch = {name, repository};
    int result = branch_find_tip(review, &branch, err);
    if (result <= 0 || (result = branch_check_name(&branch, err)) < 0)
        return result;
    buffer_append(branches, &branch, sizeof branch);
    return branches->failed ? error_system(err, ENOMEM, "cannot make the branch %s", name) : 0;
}

static char *from_workspace(const struct review *review, const char *path)
{
    const struct manifest *deepest = NULL;
    EACH_OVERLAY (overlay, review) {
        if (path_below(path, overlay->manifest.mount_path))
            deepest = &overlay->manifest;
    }
    return deepest ? path_join(deepest->host_dir, path_below(path, deepest->mount_path)) : NULL;
}

static int consider_named(struct review *review, const char *path, const char *name,
                          struct buffer *branches, struct error *err)
{
    autofree char *normal = path_normalize(path);
    autofree char *dir = *path == '/' && normal ? from_workspace(review, normal) : NULL;
    dir = dir ? dir : review_locate(review, path);
    struct repository *repository = NULL;
    if (!dir || repository_find(review, dir, &repository) < 0 || !repository)
        return error_set(err, ENOENT, "%s is not in a git repository", path);
    return consider(review, repository, name, branches, err);
}

/* A linked worktree's git directory is a mount of its own, in which the session has no HEAD. */
static bool is_worktree(const struct repository *repository)
{
    return !repository->dir || strcmp(repository->dir, repository->top) != 0;
}

static int find_branches(struct subject *subject, const char *name, struct buffer *branches,
                         struct error *err)
{
    struct review *review = &subject->review;
    review_close(review);
    int result = review_open(review, err) ?: review_scan(review, err);
    result = result ?: review_choose(review, (char *[]){NULL}, false, err);
    for (char *const *path = subject->paths; *path && result == 0; path++)
        result = consider_named(review, *path, name, branches, err);
    if (result < 0 || *subject->paths)
        return result;
    /* The session may have committed without changing a file of the worktree. */
    const struct workspace *workspace = client_workspace(subject->client);
    struct repository *repository = NULL;
    if (workspace->builtin && repository_find(review, workspace->origin, &repository) == 0 &&
        repository)
        result = consider(review, repository, name, branches, err);
    for (int bare = 0; bare < 2; bare++) {
        for (repository = review->repositories; repository; repository = repository->next) {
            if (result == 0 && is_worktree(repository) != bare)
                result = consider(review, repository, name, branches, err);
        }
    }
    return result;
}

/* A draft whose every change is in a branch can be closed. */
static void report_rest(const struct review *review)
{
    size_t uncommitted = 0;
    bool others = false;
    EACH_OVERLAY (overlay, review) {
        size_t before = uncommitted;
        EACH_CHANGE (change, overlay)
            uncommitted += change->fate == FATE_CHOSEN && change_is_real(change) != 0;
        bool unsaved = branch_has_unsaved(review, overlay);
        others |= unsaved;
        if (uncommitted == before && !unsaved)
            unlinkat(overlay->roots.folders.top, FORMAT_CHANGED, 0);
    }
    if (uncommitted)
        report("left out: %zu uncommitted change%s", uncommitted, plural(uncommitted));
    if (others)
        report("left out: commits that the draft's HEAD does not lead to");
}

static int bring_in(struct subject *subject, const char *name, struct error *err)
{
    const struct review *review = &subject->review;
    autobuffer struct buffer list = {0};
    int result = find_branches(subject, name, &list, err);
    struct branch *branches = (struct branch *)list.data;
    size_t count = list.length / sizeof *branches, made = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        autofree char *scratch = transaction_scratch(review->workspace, review->id, err);
        result = scratch ? branch_import(review, &branches[i], scratch, err) : -err->number;
    }
    for (struct branch *branch = branches; count-- > 0 && result == 0; branch++) {
        if (!branch->commits || (result = branch_create(review, branch, err)) < 0)
            continue;
        autofree char *top = text_escape(branch->repository->top);
        autofree char *shown = text_escape(name);
        printf("made branch %s with %lu commit%s in %s\n", shown ?: "", branch->commits,
               plural(branch->commits), top ?: "");
        made++;
        result = branch_cross_off(review, branch, err);
    }
    if (result == 0 && !made)
        return error_set(err, ENOENT,
                         "the draft of session %s has no new commits in a repository of the host; "
                         "commit in the session, or take its files with: sbxfs apply %s",
                         review->session, review->session);
    fflush(stdout);
    if (result == 0)
        report_rest(review);
    return result;
}

int branch_main(const struct arguments *args)
{
    SUBJECT(subject);
    struct error err;
    const char *name = arguments_get(args, "branch");
    if (subject_open(&subject, args, true, &err) < 0)
        return command_fail(&err);
    int result = bring_in(&subject, name, &err);
    if (result == -EACCES && owner_override_modes())
        result = bring_in(&subject, name, &err);
    return result < 0 ? command_fail(&err) : 0;
}
