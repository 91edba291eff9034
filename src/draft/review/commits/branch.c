/*
 * Git packs what the tip needs in a scratch repository, and the host's repository takes that pack
 * as it would a stranger's: every object is hashed and checked.
 */
#include "draft/review/commits/branch.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "draft/review/commits/lfs.h"
#include "draft/review/commits/pinned.h"
#include "draft/review/commits/refs.h"
#include "draft/review/commits/scratch.h"
#include "draft/review/requester.h"

enum {
    EMPTY_PACK_MAX = 12 + 32, /* its header and checksum */
    SHORT_ID_MIN = 4          /* git's own limit */
};

static int fail(int result, const struct branch *branch, struct error *err)
{
    return ERROR_WITH(err, result, err->code, "cannot make the branch %s: %s", branch->name,
                      err->message);
}

/* Git peels tags, completes a short id and follows a suffix. `tip` is empty if it fails. */
static int find_commit(struct branch *branch, const char *start, const char *suffix,
                       struct error *err)
{
    autofree char *revision = text_format("%s%s^{commit}", start, suffix), *line = NULL;
    int result =
        revision ? scratch_make(branch->gitdir, err) : error_system(err, ENOMEM, "%s", start);
    struct git_call call = {.scratch = branch->gitdir->scratch};
    result = result ?: GIT_LINE(call, &line, err, "rev-parse", "--quiet", "--verify", revision);
    object_id_parse(line ?: "", &branch->tip);
    return result;
}

int branch_find_tip(struct branch *branch, const char *from, struct error *err)
{
    const struct repository *host = branch->repository;
    if (!host->dir || !host->common)
        return error_set(err, ENOENT, "git cannot open the repository at %s", host->top);
    size_t length = strcspn(from, "~^");
    autofree char *name = strndup(from, length), *prefix = gitdir_prefix(host), *head = NULL;
    if (!name || !prefix)
        return error_system(err, ENOMEM, "cannot make the branch %s", branch->name);
    struct object_id id;
    int result = refs_resolve(branch->gitdir, prefix, name, &id, err);
    bool is_id = length >= SHORT_ID_MIN && strspn(name, "0123456789abcdef") == length;
    if (!*id.hex && !is_id)
        return result < 0 ? fail(result, branch, err) : 0;
    result = find_commit(branch, *id.hex ? id.hex : name, from + length, err)
                 ?: GIT_LINE(ON_HOST(host), &head, err, "rev-parse", "--quiet", "--verify", "HEAD");
    if (result == 0 && *id.hex && !*branch->tip.hex)
        result = requester_refuse(err, ENOENT, "invalid_request",
                                  "%s leads to no commit that the draft or the host has", from);
    struct object_id pinned;
    pinned_head(branch->gitdir->review, host, &pinned);
    bool is_new = *branch->tip.hex && strcmp(head ?: "", branch->tip.hex) != 0 &&
                  (strcmp(from, "HEAD") != 0 || strcmp(pinned.hex, branch->tip.hex) != 0);
    if (result == 0 && is_new)
        result = pinned_check_stale(branch->gitdir, (struct repository *)host, &branch->tip, err);
    return result < 0 ? fail(result, branch, err) : is_new;
}

int branch_check_name(const struct branch *branch, struct error *err)
{
    const char *name = branch->name;
    autofree char *ref = text_format("refs/heads/%s", name);
    if (!ref)
        return error_system(err, ENOMEM, "cannot make the branch %s", name);
    struct git_call call = {branch->repository};
    int result =
        *name == '-' || strcmp(name, "HEAD") == 0 ? 1 : GIT(call, err, "check-ref-format", ref);
    if (result != 0)
        return result < 0 ? result
                          : requester_refuse(err, EINVAL, "invalid_request",
                                             "\"%s\" is not a valid branch name", name);
    result = GIT(call, err, "show-ref", "--quiet", "--verify", ref);
    if (result != 0)
        return result < 0 ? result : 0;
    autofree char *top = requester_path(branch->repository->top);
    return requester_refuse(err, EEXIST, "invalid_request",
                            "%s has a branch %s already; choose another name",
                            top ?: "the repository", name);
}

static int refuse_symlink(const char *dir, const char *path, struct error *err)
{
    autoclose int top = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int fd = top < 0 ? -errno : file_open_beneath(top, path, O_PATH, 0, 0);
    struct stat st;
    if (fd == -ELOOP || (fd >= 0 && fstat(fd, &st) == 0 && S_ISLNK(st.st_mode)))
        return error_set(err, ELOOP,
                         "%s/%s is a symlink or lies behind one, and git would write there", dir,
                         path);
    return 0;
}

/*
 * A session without a draft can write in a git directory, and git follows what it finds there. It
 * would append a line of that session's choice to the target of a symlink among the reflogs.
 */
static int check_places(const struct branch *branch, struct error *err)
{
    const struct repository *host = branch->repository;
    autofree char *log = text_format("logs/refs/heads/%s", branch->name), *common = NULL;
    if (!log)
        return error_system(err, ENOMEM, "cannot look at %s", host->common);
    struct git_call call = {host, .must_succeed = true};
    int result =
        GIT_LINE(call, &common, err, "rev-parse", "--path-format=absolute", "--git-common-dir");
    autofree char *expected = realpath(host->common, NULL);
    if (result == 0 && (!common || !expected || strcmp(common, expected) != 0))
        return error_set(err, EXDEV, "%s leads git to another repository, %s", host->common,
                         common ?: "");
    const char *paths[] = {"objects/pack", "reftable", log, log + strlen("logs/")};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        result = result ?: refuse_symlink(host->common, paths[i], err);
    return result ?: refuse_symlink(host->dir, "logs/HEAD", err);
}

static int transfer(const struct branch *branch, bool is_partial, struct error *err)
{
    const struct repository *host = branch->repository;
    const char *scratch = branch->gitdir->scratch;
    autobuffer struct buffer wanted = {0};
    buffer_printf(&wanted, "%s\n--not\n", branch->tip.hex);
    struct git_call listing = {host, .output = &wanted, .must_succeed = true};
    int result = GIT(listing, err, "rev-parse", "--all");
    autofree char *path = path_join(scratch, "pack");
    autoclose int pack = path ? open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (pack < 0)
        return error_system(err, errno, "cannot write in %s", scratch);
    const char *missing = is_partial ? "--missing=allow-promisor" : "--missing=error";
    struct git_call packing = {host, scratch, &wanted, .output_fd = pack, .must_succeed = true};
    /* Only the draft's own objects: the host's alternates may name what only root can read. */
    result = result
                 ?: GIT(packing, err, "pack-objects", "--local", "--revs", "--stdout", "--quiet",
                        missing);
    if (result == 0 && lseek(pack, 0, SEEK_END) > EMPTY_PACK_MAX && lseek(pack, 0, SEEK_SET) == 0) {
        /* Both check each object alike. The second also wants all that an object refers to. */
        struct git_call taking = {host, .input_fd = pack, .must_succeed = true};
        result =
            GIT(taking, err, "index-pack", "--stdin", is_partial ? "--fsck-objects" : "--strict");
    }
    struct git_call checking = {host, .must_succeed = true};
    return result
               ?: GIT(checking, err, "rev-list", "--objects", "--quiet", missing, branch->tip.hex,
                      "--not", "--all", "--");
}

/* The host's HEAD may be unborn. */
static int count_commits(struct branch *branch, struct git_call call, struct error *err)
{
    autofree char *head = NULL, *count = NULL;
    int result = GIT_LINE(ON_HOST(branch->repository), &head, err, "rev-parse", "--quiet",
                          "--verify", "HEAD");
    call.must_succeed = true;
    result = result
                 ?: GIT_LINE(call, &count, err, "rev-list", "--count", branch->tip.hex, "--not",
                             head ?: "--not", "--");
    int commits = number_parse_int(count);
    branch->commits = commits < 0 ? 0 : (size_t)commits;
    return result;
}

int branch_count(struct branch *branch, struct error *err)
{
    struct git_call call = {.scratch = branch->gitdir->scratch};
    int result = check_places(branch, err) ?: count_commits(branch, call, err);
    return result < 0 ? fail(result, branch, err) : 0;
}

int branch_import(struct branch *branch, struct error *err)
{
    const struct repository *host = branch->repository;
    int is_partial = check_places(branch, err) ?: scratch_is_partial(host, err);
    int result = is_partial < 0 ? is_partial
                                : scratch_make(branch->gitdir, err) ?: transfer(branch, is_partial, err);
    result = result ?: count_commits(branch, ON_HOST(host), err);
    result = result ?: lfs_import(branch->gitdir, host, &branch->tip, &branch->lfs_missing, err);
    return result < 0 ? fail(result, branch, err) : 0;
}

int branch_create(const struct branch *branch, struct error *err)
{
    autofree char *ref = text_format("refs/heads/%s", branch->name);
    autofree char *reason =
        text_format("sbxfs: from the draft of session %s", branch->gitdir->review->session);
    if (!ref || !reason)
        return error_system(err, ENOMEM, "cannot make the branch %s", branch->name);
    struct git_call call = {branch->repository, .must_succeed = true};
    /* The empty old value makes git refuse a branch that has appeared meanwhile. */
    int result = GIT(call, err, "update-ref", "--no-deref", "-m", reason, ref, branch->tip.hex, "");
    return result < 0 ? fail(result, branch, err) : 0;
}

/* Sets *tip, for the caller to free, or to NULL if there is no such branch. */
static int find_made(const struct branch *branch, const char *ref, char **tip, struct error *err)
{
    const struct repository *host = branch->repository;
    if (!ref || !host->dir || !host->common)
        return error_set(err, ref ? ENOENT : ENOMEM, "git cannot open the repository at %s",
                         host->top);
    return check_places(branch, err)
               ?: GIT_LINE(ON_HOST(host), tip, err, "rev-parse", "--quiet", "--verify", ref);
}

int branch_check_unused(const struct branch *branch, const char **why, struct error *err)
{
    autofree char *ref = text_format("refs/heads/%s", branch->name), *tip = NULL, *worktree = NULL;
    int result = find_made(branch, ref, &tip, err);
    if (result == 0 && tip)
        result = GIT_LINE(ON_HOST(branch->repository), &worktree, err, "for-each-ref",
                          "--format=%(worktreepath)", ref);
    *why = tip && strcmp(tip, branch->tip.hex) != 0 ? "has moved"
           : worktree && *worktree                  ? "is checked out"
                                                    : NULL;
    return result;
}

int branch_remove(const struct branch *branch, struct error *err)
{
    autofree char *ref = text_format("refs/heads/%s", branch->name), *tip = NULL;
    struct git_call call = {branch->repository, .must_succeed = true};
    int result = find_made(branch, ref, &tip, err);
    if (result == 0 && tip)
        result = GIT(call, err, "update-ref", "--no-deref", "-d", ref, branch->tip.hex);
    return result < 0 ? error_set(err, result, "cannot remove the branch %s: %s", branch->name,
                                  err->message)
                      : 0;
}
