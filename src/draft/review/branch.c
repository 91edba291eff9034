/*
 * Bringing a draft's commits into the host's repository. Only files that are named like objects are
 * taken from the draft, into a scratch repository. Git packs what the tip needs from there, and the
 * host's repository takes that pack as it would a stranger's: every object is hashed and checked.
 */
#include "draft/review/branch.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "draft/content.h"

enum {
    EMPTY_PACK_MAX = 12 + 32 /* its header and checksum */
};

int branch_check_name(const struct branch *branch, struct error *err)
{
    const char *name = branch->name;
    autofree char *ref = text_format("refs/heads/%s", name);
    if (!ref)
        return error_system(err, ENOMEM, "cannot make the branch %s", name);
    struct git_call call = {branch->repository};
    int result =
        *name == '-' || strcmp(name, "HEAD") == 0 ? 1 : GIT(&call, err, "check-ref-format", ref);
    if (result != 0)
        return result < 0 ? result
                          : error_set(err, EINVAL, "\"%s\" is not a valid branch name", name);
    result = GIT(&call, err, "show-ref", "--quiet", "--verify", ref);
    if (result != 0)
        return result < 0 ? result : 0;
    return error_set(err, EEXIST, "%s has a branch %s already; choose another name",
                     branch->repository->top, name);
}

static int put_file(const char *dir, const char *name, const char *text)
{
    autofree char *path = path_join(dir, name);
    return path ? file_replace(path, text, strlen(text), 0600, false) : -ENOMEM;
}

static int make_repository(const char *scratch, struct repository *host)
{
    autofree char *objects = path_join(host->common, "objects");
    autoclose int top = open(scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Through a link, because a list of alternates cannot hold every path. */
    if (top < 0 || !objects || mkdirat(top, "refs", 0700) < 0 ||
        mkdirat(top, "objects", 0700) < 0 || mkdirat(top, "objects/info", 0700) < 0 ||
        symlinkat(objects, top, "host") < 0)
        return -errno;
    const char *config = repository_uses_sha256(host)
                             ? "[core]\nrepositoryformatversion = 1\nbare = true\n"
                               "[extensions]\nobjectformat = sha256\n"
                             : "[core]\nrepositoryformatversion = 0\nbare = true\n";
    return put_file(scratch, "HEAD", "ref: refs/heads/none\n")
               ?: put_file(scratch, "config", config)
                      ?: put_file(scratch, "objects/info/alternates", "../host\n");
}

static bool is_object_file(const char *path)
{
    static const char *const patterns[] = {
        "objects/[0-9a-f][0-9a-f]/+([0-9a-f])",
        "objects/pack/pack-+([0-9a-f]).@(pack|idx)",
    };
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        if (fnmatch(patterns[i], path, FNM_PATHNAME | FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

static int take_object(const struct change *change, int top, const char *path)
{
    autofree char *dir = content_parent(path);
    autoclose int fd = side_open(&change->draft, O_RDONLY);
    if (fd < 0 || !dir)
        return dir ? fd : -ENOMEM;
    mkdirat(top, dir, 0700);
    if (linkat(AT_FDCWD, file_fd_path(fd).text, top, path, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    return errno == EEXIST ? 0 : -errno;
}

static int take_objects(const struct review *review, const char *common, const char *scratch,
                        struct error *err)
{
    autoclose int top = open(scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (change->fate != FATE_GIT || change->draft.where != SIDE_TREE ||
                !S_ISREG(change->draft.mode))
                continue;
            autofree char *path = path_join(overlay->manifest.host_dir, change->path);
            const char *rest = path ? path_below(path, common) : NULL;
            int result = rest && is_object_file(rest) ? take_object(change, top, rest) : 0;
            if (result < 0)
                return change_fail(change, result, "read the draft's", err);
        }
    }
    return 0;
}

/* For a command whose exit code 1 is a failure too. */
static int require(int status, const struct branch *branch, struct error *err)
{
    if (status == 0)
        return 0;
    return error_set(err, status < 0 ? status : EIO, "cannot make the branch %s: %s", branch->name,
                     status < 0 ? err->message : "git refuses the draft's commits");
}

static int transfer(const struct branch *branch, const char *scratch, struct error *err)
{
    const struct repository *host = branch->repository;
    autobuffer struct buffer wanted = {0};
    buffer_printf(&wanted, "%s\n--not\n", branch->tip.hex);
    struct git_call listing = {host, .output = &wanted};
    int result = GIT(&listing, err, "rev-parse", "--all");
    autofree char *path = path_join(scratch, "pack");
    autoclose int pack = path ? open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (pack < 0)
        return error_system(err, errno, "cannot write in %s", scratch);
    struct git_call packing = {host, scratch, &wanted, .output_fd = pack};
    result = result ?: GIT(&packing, err, "pack-objects", "--revs", "--stdout", "--quiet");
    if (result != 0 || lseek(pack, 0, SEEK_END) <= EMPTY_PACK_MAX || lseek(pack, 0, SEEK_SET) < 0)
        return result;
    struct git_call taking = {host, .input_fd = pack};
    return GIT(&taking, err, "index-pack", "--stdin", "--strict");
}

int branch_import(const struct review *review, struct branch *branch, const char *scratch,
                  struct error *err)
{
    struct repository *host = branch->repository;
    int result = make_repository(scratch, host);
    if (result < 0)
        return error_system(err, result, "cannot write in %s", scratch);
    const char *tip = branch->tip.hex;
    autobuffer struct buffer count = {0};
    struct git_call call = {host}, counting = {host, .output = &count};
    result = take_objects(review, host->common, scratch, err) ?: transfer(branch, scratch, err);
    result =
        result ?: GIT(&call, err, "rev-list", "--objects", "--quiet", tip, "--not", "--all", "--");
    /* The host's HEAD may be unborn. */
    result =
        result
            ?: GIT(&counting, err, "rev-list", "--count", "--ignore-missing", tip, "^HEAD", "--");
    branch->commits = result == 0 ? strtoul(count.data, NULL, 10) : 0;
    return require(result, branch, err);
}

int branch_create(const struct review *review, const struct branch *branch, struct error *err)
{
    autofree char *ref = text_format("refs/heads/%s", branch->name);
    autofree char *reason = text_format("sbxfs: from the draft of session %s", review->session);
    if (!ref || !reason)
        return error_system(err, ENOMEM, "cannot make the branch %s", branch->name);
    struct git_call call = {branch->repository};
    /* The empty old value makes git refuse a branch that has appeared meanwhile. */
    return require(GIT(&call, err, "update-ref", "-m", reason, ref, branch->tip.hex, ""), branch,
                   err);
}

/* `entry` is "MODE TYPE ID", a tab and a path. */
static void compare_entry(const struct review *review, const struct branch *branch,
                          const char *entry)
{
    autofree char *path = path_join(branch->repository->top, strchr(entry, '\t') + 1);
    EACH_OVERLAY (overlay, review) {
        const char *rest = path ? path_below(path, overlay->manifest.host_dir) : NULL;
        struct change *change = rest ? overlay_find(overlay, rest, strlen(rest)) : NULL;
        if (!change)
            continue;
        autobuffer struct buffer content = {0};
        struct object_id id;
        bool same = side_is_blob(&change->draft) &&
                    strtoul(entry, NULL, 8) == side_git_mode(&change->draft) &&
                    side_read(&change->draft, &content) == 0 &&
                    repository_blob_id(branch->repository, &content, &id) == 0 &&
                    text_starts_with(strchr(strchr(entry, ' ') + 1, ' ') + 1, id.hex);
        change->fate = same ? FATE_UNCHOSEN : FATE_CHOSEN;
    }
}

int branch_cross_off(const struct review *review, const struct branch *branch, struct error *err)
{
    autobuffer struct buffer tree = {0};
    struct git_call call = {branch->repository, .output = &tree};
    int result = GIT(&call, err, "ls-tree", "-r", "-z", "--full-tree", branch->tip.hex);
    if (result != 0)
        return require(result, branch, err);
    /* A commit has no directories, and a removal is in it unless it lists the file. */
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (change->repository == branch->repository && change->fate == FATE_CHOSEN &&
                !side_is_blob(&change->draft))
                change->fate = FATE_UNCHOSEN;
        }
    }
    for (size_t at = 0; at < tree.length; at += strlen(tree.data + at) + 1)
        compare_entry(review, branch, tree.data + at);
    return 0;
}
