/* Undoing an `apply --branch`. The draft still has the commits, so only the branches have to go. */
#include "base/file.h"
#include "draft/content.h"
#include "draft/review/commits/branch.h"
#include "draft/review/undo/internal.h"
#include "draft/review/writable.h"

/* 1, or 0 if the repository is gone. */
static int find_branch(struct review *review, const struct made_branch *made, struct branch *branch,
                       struct error *err)
{
    *branch = (struct branch){made->name};
    int result = repository_find(review, made->repository, &branch->repository);
    if (result < 0 && result != -ENOENT)
        return error_system(err, result, "cannot look at %s", made->repository);
    return branch->repository && strcmp(branch->repository->top, made->repository) == 0 &&
           object_id_parse(made->commit, &branch->tip);
}

int branches_check(struct review *review, const struct record *record, json_t *refusals,
                   struct error *err)
{
    EACH_ELEMENT (const struct made_branch, made, &record->branches) {
        struct branch branch;
        const char *why = NULL;
        int result = find_branch(review, made, &branch, err);
        if (result < 0 || (result && (result = branch_check_unused(&branch, &why, err)) < 0))
            return result;
        if (branch.repository && !writable_allows_branch(review, branch.repository, made->name))
            why = "is one that the session may not change now";
        autofree char *text = why ? text_format("the branch %s %s", made->name, why) : NULL;
        if (why && (!text || undo_refuse(refusals, made->repository, "", text) < 0))
            return error_system(err, ENOMEM, "cannot look at the branch %s", made->name);
    }
    return 0;
}

/* So that `close` refuses again. */
static int mark_changed(const struct review *review)
{
    autofree char *folder = review_folder(review);
    autodir struct dir layers = dir_open(AT_FDCWD, folder);
    EACH_DIR_ENTRY (entry, &layers) {
        autoclose int top = file_open_beneath(layers.fd, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        autoclose int tree = file_open_beneath(top, FORMAT_TREE, O_PATH | O_DIRECTORY, 0, 0);
        if (tree >= 0 && !content_is_empty(tree) &&
            mknodat(top, FORMAT_CHANGED, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
            return -errno;
    }
    return layers.error;
}

int branches_remove(struct review *review, const struct record *record, struct error *err)
{
    int result = mark_changed(review);
    if (result < 0)
        return error_system(err, result, "cannot change the draft of session %s", review->session);
    EACH_ELEMENT (const struct made_branch, made, &record->branches) {
        struct branch branch;
        result = find_branch(review, made, &branch, err);
        if (result < 0 || (result && (result = branch_remove(&branch, err)) < 0))
            return result;
    }
    return 0;
}
