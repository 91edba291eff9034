#include "sandbox/supervisor/etc_copy.h"

#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/file_copy.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/tree.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define UCF_HASHES "/var/lib/ucf/hashfile"
#define FOLDER "etc.1" /* the number is the version of the rules below */
#define SHARED_FOLDER "/run/sbxfs-" FOLDER
#define UNFINISHED "new"

enum {
    MD5_LENGTH = 32,
    SIZE_LIMIT = 64 << 20,
    SPARE_BYTES = 64 << 20,
    SPARE_FILES = 8192,
    CHECK_TIMEOUT_MS = 30000,
};

/* ucf also keeps the checksums of files that it has filled with passwords. These have none. */
static const char *const from_ucf[] = {"libreoffice/registry/*", "papersize", "perl/XML/*"};
/* Indexes of files in /usr, which packages generate, so that they have no checksum. */
static const char *const generated[] = {"/etc/xml/catalog", "/etc/xml/*.xml",
                                        "/etc/python3/debian_config"};

struct copy {
    const struct sandbox *box;
    bool (*is_wanted)(const char *name);
    int etc, dir;
    struct buffer checksums; /* of what has been copied, as md5sum(1) reads them */
    int error;
};

/* Opens a file that anyone on the host can reach and read, following no symlink. */
static int open_public(int etc, const char *name, struct stat *st)
{
    autofree char *parts = strdup(name);
    autoclose int fd = parts ? fcntl(etc, F_DUPFD_CLOEXEC, 0) : -1;
    for (char *rest = parts; rest && fd >= 0;) {
        autoclose int parent = steal_fd(&fd);
        fd = file_open_beneath(parent, strsep(&rest, "/"), O_PATH, 0, 0);
        if (fd < 0 || fstat(fd, st) < 0 || !(st->st_mode & (rest ? S_IXOTH : S_IROTH)))
            return -1;
    }
    return fd >= 0 && S_ISREG(st->st_mode) ? open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC) : -1;
}

static bool may_copy(const struct copy *copy, const char *path)
{
    return text_starts_with(path, "/etc/") && !strchr(path, '\\') &&
           copy->is_wanted(path + strlen("/etc/")) && !sandbox_masks(copy->box, path);
}

/* The copy is what gets checked, so a change to the host's file cannot slip in after the check. */
static void add_file(struct copy *copy, const char *path, const char *checksum)
{
    if (copy->error || !may_copy(copy, path))
        return;
    const char *name = path + strlen("/etc/");
    struct stat st;
    autoclose int from = open_public(copy->etc, name, &st);
    if (from < 0 || st.st_size > SIZE_LIMIT)
        return;
    for (const char *end = name; (end = strchr(end + 1, '/'));) {
        autofree char *parent = strndup(name, (size_t)(end - name));
        if (parent)
            mkdirat(copy->dir, parent, 0755);
    }
    autoclose int to = file_open_beneath(copy->dir, name, O_WRONLY | O_CREAT | O_EXCL,
                                         st.st_mode & S_IXOTH ? 0755 : 0644, 0);
    if (to == -EEXIST) /* two packages list it */
        return;
    copy->error = to < 0 ? to : file_copy(from, to);
    if (checksum)
        buffer_printf(&copy->checksums, "%.*s  %s\n", MD5_LENGTH, checksum, name);
}

static bool is_checksum(const char *text)
{
    return strspn(text, "0123456789abcdef") == MD5_LENGTH;
}

/* A package's field "Conffiles:" goes on in lines of the form " PATH CHECKSUM [FLAG]...". */
static void add_conffiles(struct copy *copy)
{
    autobuffer struct buffer text = {0};
    copy->error = file_read(AT_FDCWD, DPKG_STATUS, SIZE_LIMIT, &text);
    bool in_field = false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (*line != ' ') {
            in_field = strcmp(line, "Conffiles:") == 0;
            continue;
        }
        /* A flag says that the file is obsolete. */
        char *last = in_field ? strrchr(line, ' ') : line;
        if (last != line && is_checksum(last + 1)) {
            *last = '\0';
            add_file(copy, line + 1, last + 1);
        }
    }
}

/* Its lines have the form "CHECKSUM  PATH". */
static void add_ucf_files(struct copy *copy)
{
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, UCF_HASHES, SIZE_LIMIT, &text) < 0)
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (!is_checksum(line) || !text_starts_with(line + MD5_LENGTH, "  /etc/"))
            continue;
        const char *path = line + MD5_LENGTH + 2;
        for (size_t i = 0; i < ARRAY_SIZE(from_ucf); i++)
            if (fnmatch(from_ucf[i], path + strlen("/etc/"), 0) == 0)
                add_file(copy, path, line);
    }
}

static void add_generated(struct copy *copy)
{
    for (size_t i = 0; i < ARRAY_SIZE(generated); i++) {
        glob_t found = {0};
        glob(generated[i], 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            add_file(copy, found.gl_pathv[j], NULL);
        globfree(&found);
    }
}

/* Removes each file that md5sum does not confirm. It answers "NAME: OK" for one, in their order. */
static int remove_changed(struct copy *copy)
{
    if (copy->checksums.length == 0 || copy->checksums.failed)
        return copy->checksums.failed ? -ENOMEM : 0;
    autoclose int list = file_in_memory(&copy->checksums);
    autoclose int answers = file_in_memory(&(struct buffer){0});
    const struct fd_path dir = file_fd_path(copy->dir);
    autofree char *real = realpath(dir.text, NULL);
    const struct spawn md5sum = {(char *[]){"/usr/bin/md5sum", "--check", NULL}, (char *[]){NULL},
                                 real, SPAWN_FDS(list, answers, SPAWN_NULL)};
    int result = real ? spawn_wait(spawn_start(&md5sum), CHECK_TIMEOUT_MS) : -errno;
    autobuffer struct buffer text = {0};
    if (result < 0 || (result = file_read(AT_FDCWD, file_fd_path(answers).text, SIZE_LIMIT, &text)))
        return result;
    char *asked = copy->checksums.data, *answered = text.data;
    for (const char *line; (line = strsep(&asked, "\n")) && *line;) {
        const char *name = line + MD5_LENGTH + 2, *answer = strsep(&answered, "\n");
        if (!answer || !*answer)
            return -EPROTO;
        bool is_same = text_starts_with(answer, name) && strcmp(answer + strlen(name), ": OK") == 0;
        if (!is_same && unlinkat(copy->dir, name, 0) < 0)
            return -errno;
    }
    return 0;
}

/* dpkg has no checksum for a link into /usr or for a directory, and neither has any content. */
static void add_links_and_dirs(struct copy *copy, const char *name)
{
    autodir struct dir copied = dir_open_sorted(copy->dir, name);
    EACH_DIR_ENTRY (entry, &copied) {
        autofree char *below = *name ? path_join(name, entry->d_name) : strdup(entry->d_name);
        if (below && entry->d_type != DT_REG)
            add_links_and_dirs(copy, below);
    }
    if (!*name || copied.error)
        return;
    autodir struct dir host = dir_open(copy->etc, name);
    EACH_DIR_ENTRY (entry, &host) {
        autofree char *path = text_format("/etc/%s/%s", name, entry->d_name);
        char target[PATH_MAX] = "";
        struct stat st;
        if (!path || entry->d_type == DT_REG || !may_copy(copy, path) ||
            fstatat(host.fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        int result = 0;
        if (S_ISDIR(st.st_mode) && st.st_mode & S_IROTH)
            result = mkdirat(copied.fd, entry->d_name, 0755);
        else if (readlinkat(host.fd, entry->d_name, target, sizeof target - 1) > 0 &&
                 text_starts_with(target, "/usr/"))
            result = symlinkat(target, copied.fd, entry->d_name);
        if (result < 0 && errno != EEXIST)
            copy->error = -errno;
    }
}

static int fill(struct copy *copy, int folder)
{
    if (mkdirat(folder, UNFINISHED, 0755) < 0)
        return -errno;
    autoclose int etc = copy->etc = open("/etc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int dir = copy->dir = openat(folder, UNFINISHED, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (etc < 0 || dir < 0)
        return -errno;
    add_conffiles(copy);
    add_ucf_files(copy);
    add_generated(copy);
    int result = copy->error ?: remove_changed(copy);
    buffer_free(&copy->checksums);
    if (result == 0)
        add_links_and_dirs(copy, "");
    return result ?: copy->error;
}

/* A sandbox holds a shared lock on the copy that it uses. */
static void remove_unused(int folder)
{
    autodir struct dir copies = dir_open_sorted(folder, "");
    EACH_DIR_ENTRY (entry, &copies) {
        autoclose int fd = openat(folder, entry->d_name, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            tree_remove(folder, entry->d_name);
    }
}

/* The last of a disk's space is for sessions' work, and for the commands that free some. */
static bool has_room(int folder)
{
    struct statvfs space;
    return fstatvfs(folder, &space) == 0 &&
           (uint64_t)space.f_bavail * space.f_frsize >= SPARE_BYTES &&
           (space.f_files == 0 || space.f_favail >= SPARE_FILES);
}

static void make(struct copy *copy, int folder, const char *name)
{
    remove_unused(folder);
    if (!has_room(folder))
        return;
    mode_t mask = umask(022);
    if (fill(copy, folder) < 0 || renameat(folder, UNFINISHED, folder, name) < 0)
        tree_remove(folder, UNFINISHED);
    umask(mask);
}

static bool touches_etc(const char *path)
{
    return path_below(path, "/etc") || path_below("/etc", path);
}

/* A copy is named after all that it depends on. It is never synced, so that includes the boot. */
static char *current_name(const struct sandbox *box)
{
    struct stat st;
    autobuffer struct buffer facts = {0};
    if (stat(DPKG_STATUS, &st) < 0 ||
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &facts) < 0)
        return NULL;
    buffer_printf(&facts, "%ju %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_ctim.tv_sec,
                  st.st_ctim.tv_nsec);
    for (char **path = box->spec.masked.items; path && *path; path++)
        if (touches_etc(*path))
            buffer_printf(&facts, "\n%s", *path);
    return facts.failed ? NULL : text_format("%016" PRIx64, hash_stable(facts.data, facts.length));
}

/* A workspace that masks a part of /etc needs another copy, which would keep displacing theirs. */
static bool may_share(const struct sandbox *box)
{
    for (char **path = box->spec.masked.items; path && *path; path++)
        if (touches_etc(*path))
            return false;
    struct statvfs run;
    return geteuid() == 0 && !sandbox_masks(box, SHARED_FOLDER) && statvfs("/run", &run) == 0 &&
           !(run.f_flag & ST_NOEXEC);
}

static char *get_from(const char *path, const char *name, struct copy copy)
{
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return NULL;
    autoclose int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (folder < 0 || fstat(folder, &st) < 0 || st.st_uid != geteuid() ||
        st.st_mode & (S_IWGRP | S_IWOTH) || flock(folder, LOCK_EX) < 0)
        return NULL;
    if (faccessat(folder, name, F_OK, 0) < 0)
        make(&copy, folder, name);
    autoclose int held = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (held < 0 || flock(held, LOCK_SH) < 0)
        return NULL;
    held = -1; /* it stays open, and so locked */
    return path_join(path, name);
}

char *etc_copy_get(const struct sandbox *box, bool (*is_wanted)(const char *name))
{
    const struct copy copy = {box, is_wanted};
    autofree char *name = current_name(box);
    char *shared = name && may_share(box) ? get_from(SHARED_FOLDER, name, copy) : NULL;
    autofree char *own = name && !shared ? path_join(box->spec.workspace, FOLDER) : NULL;
    return own ? get_from(own, name, copy) : shared;
}
