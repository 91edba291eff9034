#include "draft/review/repository.h"

#include <ctype.h>
#include <git2.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "base/sha256.h"
#include "git/run.h"

int repository_git(struct git_call call, const char *const *words, struct error *err)
{
    const struct repository *host = call.scratch ? NULL : call.repository;
    struct git_command command = {
        .dir = host ? host->top : call.scratch,
        .label = host ? NULL : "the draft",
        .is_scratch = !host,
        .uid = host ? host->uid : 0,
        .gid = host ? host->gid : 0,
        .input = call.input,
        .input_fd = call.input_fd,
        .output = call.output,
        .output_fd = call.output_fd,
        .must_succeed = call.must_succeed,
    };
    return git_run(&command, words, err);
}

int repository_git_line(struct git_call call, const char *const *words, char **line,
                        struct error *err)
{
    autobuffer struct buffer output = {0};
    call.output = &output;
    *line = NULL;
    int result = repository_git(call, words, err);
    if (result != 0 || output.length < 2)
        return result < 0 ? result : 0;
    buffer_truncate(&output, output.length - 1);
    *line = buffer_steal(&output);
    return 0;
}

size_t object_id_parse(const char *text, struct object_id *id)
{
    size_t length = strspn(text, "0123456789abcdefABCDEF");
    *id = (struct object_id){0};
    if (length != 40 && length != 64)
        return 0;
    for (size_t i = 0; i < length; i++)
        id->hex[i] = (char)tolower(text[i]);
    return length;
}

/* One line of `git rev-parse`, or NULL. */
static char *ask(const struct repository *repository, const char *option)
{
    char *line;
    return GIT_LINE(ON_HOST(repository), &line, NULL, "rev-parse", "--path-format=absolute",
                    option) < 0
               ? NULL
               : line;
}

static bool has(const char *dir, const char *name, struct stat *st)
{
    autofree char *path = path_join(dir, name);
    return path && lstat(path, st) == 0;
}

static bool has_git_files(const char *dir, struct stat *head)
{
    return has(dir, "objects", head) && has(dir, "refs", head) && has(dir, "HEAD", head);
}

bool repository_is_at(const char *dir)
{
    struct stat head;
    return has_git_files(dir, &head);
}

static int add(struct review *review, const char *top, const struct stat *marker,
               struct repository **found)
{
    struct repository *repository = *found = calloc(1, sizeof *repository);
    if (!repository)
        return -ENOMEM;
    *repository = (struct repository){review->repositories, strdup(top), .uid = marker->st_uid,
                                      .gid = marker->st_gid};
    review->repositories = repository;
    if (!repository->top)
        return -ENOMEM;
    if (!S_ISDIR(marker->st_mode)) {
        repository->dir = ask(repository, "--git-dir");
        repository->common = ask(repository, "--git-common-dir");
        return 0;
    }
    repository->dir = path_join(top, ".git");
    repository->common = path_join(top, ".git");
    return repository->dir && repository->common ? 0 : -ENOMEM;
}

int repository_find(struct review *review, const char *dir, struct repository **found)
{
    autofree char *top = strdup(dir);
    struct stat own, st;
    *found = NULL;
    if (!top || stat(dir, &own) < 0)
        return -errno;
    for (; *top; *strrchr(top, '/') = '\0') {
        for (*found = review->repositories; *found; *found = (*found)->next) {
            if (strcmp((*found)->top, top) == 0)
                return 0;
        }
        bool marked = has(top, ".git", &st) || has_git_files(top, &st);
        /* As git does, pass over a repository that a stranger has put in a place like /tmp. */
        if (marked && (st.st_uid == geteuid() || st.st_uid == own.st_uid))
            return add(review, top, &st, found);
    }
    return 0;
}

void repository_free_all(struct review *review)
{
    while (review->repositories) {
        autofree struct repository *repository = review->repositories;
        review->repositories = repository->next;
        free(repository->top);
        free(repository->dir);
        free(repository->common);
    }
}

/* Also the spellings that some file systems take for it, which git itself refuses to check out. */
static bool is_dot_git(const char *name)
{
    size_t length = strcspn(name, ":\\");
    while (length > 0 && strchr(". ", name[length - 1]))
        length--;
    return (length == 4 && !strncasecmp(name, ".git", 4)) ||
           (length == 5 && !strncasecmp(name, "git~1", 5));
}

/* A worktree may lie inside the git directory of a bare repository. */
static bool is_inside(const struct repository *repository, const char *dir, const char *path)
{
    return dir && path_below(path, dir) &&
           (!path_below(repository->top, dir) || strcmp(repository->top, dir) == 0);
}

static int assign(struct review *review, struct change *change)
{
    const struct change *parent = change->parent;
    change->repository = parent ? parent->repository : NULL;
    autofree char *path = path_join(change->overlay->manifest.host_dir, change->path);
    if (!path)
        return -ENOMEM;
    bool is_git = parent && (parent->fate == FATE_GIT || is_dot_git(path_name(change->path)));
    struct stat st;
    /* A session can change a submodule's git directory without touching its worktree. */
    bool is_top =
        side_is_dir(&change->host) &&
        (is_git ? !is_dot_git(path_name(path)) && repository_is_at(path) : has(path, ".git", &st));
    if (!parent || is_top) {
        int result = repository_find(review, path, &change->repository);
        if (result < 0)
            return result;
    }
    const struct repository *repository = change->repository;
    if (is_git || (repository && (is_inside(repository, repository->dir, path) ||
                                  is_inside(repository, repository->common, path))))
        change->fate = FATE_GIT;
    return 0;
}

int repository_assign(struct review *review, struct error *err)
{
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            int result = assign(review, change);
            if (result < 0)
                return change_fail(change, result, "find the repository of", err);
        }
        overlay->repository = overlay->changes->repository;
    }
    return 0;
}

bool repository_uses_sha256(struct repository *repository)
{
    if (repository && repository->hash == HASH_UNKNOWN) {
        autofree char *format = ask(repository, "--show-object-format");
        repository->hash = format && strcmp(format, "sha256") == 0 ? HASH_SHA256 : HASH_SHA1;
    }
    return repository && repository->hash == HASH_SHA256;
}

void repository_need_library(void)
{
    static bool started;
    started = started || git_libgit2_init() > 0;
}

int repository_blob_id(struct repository *repository, const struct buffer *content,
                       struct object_id *id)
{
    if (!repository_uses_sha256(repository)) {
        git_oid oid;
        repository_need_library();
        if (git_odb_hash(&oid, content->data, content->length, GIT_OBJECT_BLOB) < 0)
            return -EIO;
        git_oid_tostr(id->hex, sizeof id->hex, &oid);
        return 0;
    }
    struct sha256 *hash = sha256_begin(NULL);
    if (!hash)
        return -EIO;
    char header[32];
    sha256_add(hash, header,
               (size_t)snprintf(header, sizeof header, "blob %zu", content->length) + 1);
    sha256_add(hash, content->data, content->length);
    struct sha256_digest digest;
    int result = sha256_end(hash, &digest, NULL);
    memcpy(id->hex, digest.hex, sizeof id->hex);
    return result;
}
