#include "draft/review/repository.h"

#include <ctype.h>
#include <fcntl.h>
#include <git2.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "base/text.h"

enum {
    WORDS_MAX = 24,
    OUTPUT_MAX = 1 << 30,
    CANNOT_START = 127
};

/* What a caller that git itself started would pass on about its own repository. */
static const char *const inherited[] = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_SHALLOW_FILE",
    "GIT_QUARANTINE_PATH",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
};

/* Root must not run what another user has configured, nor leave its own files in their .git. */
static bool become_owner(const struct repository *repository)
{
    if (geteuid() != 0 || repository->uid == 0)
        return true;
    const struct passwd *user = getpwuid(repository->uid);
    unsetenv("XDG_CONFIG_HOME");
    return setenv("HOME", user ? user->pw_dir : "/", 1) == 0 && setgroups(0, NULL) == 0 &&
           setgid(repository->gid) == 0 && setuid(repository->uid) == 0;
}

/* The user's and the system's config define filters, which a draft's attributes could choose. */
static bool enter_scratch(const char *scratch)
{
    unsetenv("GIT_CONFIG_PARAMETERS");
    unsetenv("GIT_CONFIG_COUNT");
    return chdir(scratch) == 0 && setenv("GIT_DIR", ".", 1) == 0 &&
           setenv("GIT_CONFIG_NOSYSTEM", "1", 1) == 0 &&
           setenv("GIT_CONFIG_GLOBAL", "/dev/null", 1) == 0 &&
           /* Git before 2.32 does not know the last, and finds that config through these. */
           setenv("HOME", "/dev/null", 1) == 0 && unsetenv("XDG_CONFIG_HOME") == 0;
}

static _Noreturn void start_git(const struct git_call *call, const char *const *words,
                                const int fds[3])
{
    const char *argv[WORDS_MAX] = {"git", "-c", "core.hooksPath=/dev/null", "-c",
                                   "core.fsmonitor=false"};
    for (size_t at = 5; *words && at < WORDS_MAX - 1; at++)
        argv[at] = *words++;
    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
        unsetenv(inherited[i]);
    /* A partial clone would fetch what a draft names. Unlike a setting, this beats any config. */
    bool ready =
        setenv("GIT_ALLOW_PROTOCOL", "none", 1) == 0 && setenv("GIT_NO_LAZY_FETCH", "1", 1) == 0 &&
        setenv("GIT_NO_REPLACE_OBJECTS", "1", 1) == 0 &&
        (call->scratch ? enter_scratch(call->scratch)
                       : chdir(call->repository->top) == 0 && become_owner(call->repository));
    /* Merging a reftable removes tables that the lists of drafts still name. No setting stops it.
     */
    ready &= setenv("GIT_TEST_REFTABLE_AUTOCOMPACTION", "false", 1) == 0;
    for (int fd = 0; fd < 3; fd++)
        ready &= dup2(fds[fd], fd) == fd;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (ready)
        execvp(argv[0], (char *const *)argv);
    dprintf(2, "%s", strerror(errno));
    _exit(CANNOT_START);
}

static int read_back(int fd, struct buffer *out)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : file_read_all(fd, OUTPUT_MAX, out);
}

int repository_git(const struct git_call *call, const char *const *words, struct error *err)
{
    autoclose int input = memfd_create("input", MFD_CLOEXEC);
    autoclose int output = memfd_create("output", MFD_CLOEXEC);
    autoclose int errors = memfd_create("errors", MFD_CLOEXEC);
    int result = input < 0 || output < 0 || errors < 0 ? -errno : 0;
    if (result == 0 && call->input)
        result = call->input->failed
                     ? -ENOMEM
                     : file_write_all(input, call->input->data, call->input->length);
    pid_t child = result == 0 && lseek(input, 0, SEEK_SET) == 0 ? fork() : -1;
    if (child == 0)
        start_git(call, words, (int[]){call->input_fd ?: input, call->output_fd ?: output, errors});
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_system(err, result ?: errno, "cannot run git");
    if (call->output && (result = read_back(output, call->output)) < 0)
        return error_system(err, result, "cannot read what git %s prints", words[0]);
    if (WIFEXITED(status) && WEXITSTATUS(status) <= (call->must_succeed ? 0 : 1))
        return WEXITSTATUS(status);
    autobuffer struct buffer text = {0};
    const char *cause = read_back(errors, &text) == 0 && text.length ? text.data
                        : WIFEXITED(status)                          ? "it gave no reason"
                                                                     : "it was killed";
    return error_set(err, EIO, "git %s failed for %s: %.*s", words[0],
                     call->scratch ? "the draft" : call->repository->top, (int)strcspn(cause, "\n"),
                     cause);
}

int repository_git_line(struct git_call call, const char *const *words, char **line,
                        struct error *err)
{
    autobuffer struct buffer output = {0};
    call.output = &output;
    *line = NULL;
    int result = repository_git(&call, words, err);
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
    struct git_call call = {repository};
    return GIT_LINE(call, &line, NULL, "rev-parse", "--path-format=absolute", option) < 0 ? NULL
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
