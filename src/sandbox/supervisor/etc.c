/*
 * The sandbox's /etc. It holds only what is listed here and readable by everyone on the host.
 * Files are copied, which costs less than a mount each.
 */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/path.h"
#include "sandbox/supervisor/sandbox.h"

enum {
    TEXT_MAX = 16 << 20
};

/* Only the first component may hold wildcards. */
static const char *const wanted[] = {
    /* The C library */
    "ld.so.cache",
    "localtime",
    "timezone",
    "locale.alias",
    "protocols",
    "services",
    "gai.conf",
    /* Which system this is, and where its commands lead */
    "os-release",
    "debian_version",
    "alternatives",
    "shells",
    "mime.types",
    /* Certificate authorities */
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "ca-certificates/extracted",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "crypto-policies",
    /* Shells, editors and manuals */
    "bash.bashrc",
    "inputrc",
    "vim/vimrc",
    "vim/vimrc.tiny",
    "manpath.config",
    "groff",
    "fonts",
    /* Toolchains that do not start without their settings */
    "java",
    "java-*",
    "maven/m2.conf",
    "maven/logging",
    "fpc*.cfg",
    "gnucobol",
    "R",
    "php",
    "mono",
    "texmf",
};

static void add_text(struct sandbox *box, const char *path, struct buffer *text)
{
    sandbox_add(box, "--perms", "0644", "--file", sandbox_pass_data(box, text).text, path);
    buffer_free(text);
}

static bool is_public(const struct sandbox *box, const char *path, struct stat *st)
{
    return stat(path, st) == 0 && st->st_mode & S_IROTH && !sandbox_masks(box, path);
}

/* Keys get put beside certificates and settings, and root in a sandbox would be their owner. */
static void mask_private_files(struct sandbox *box, const char *dir)
{
    DIR *listing = opendir(dir);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat st;
        if (entry->d_type == DT_LNK || path_is_dot(entry->d_name) ||
            fstatat(dirfd(listing), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            (st.st_mode & S_IROTH && !S_ISDIR(st.st_mode)))
            continue;
        autofree char *path = path_join(dir, entry->d_name);
        if (path && st.st_mode & S_IROTH) {
            mask_private_files(box, path);
            continue;
        }
        autofree char *real = path ? realpath(path, NULL) : NULL;
        launch_spec_add(&box->spec, &box->spec.masked, real ?: path);
    }
    closedir(listing);
}

static void add_entry(struct sandbox *box, const char *path, struct launch_list *dirs)
{
    struct stat st;
    char target[PATH_MAX] = "";
    if (!is_public(box, path, &st))
        return;
    /* Programs tell the time zone's name from where its link leads. */
    bool is_link = readlink(path, target, sizeof target - 1) > 0;
    if (is_link && (text_starts_with(target, "/usr/") || text_starts_with(target, "../usr/"))) {
        sandbox_add(box, "--symlink", target, path);
    } else if (S_ISDIR(st.st_mode)) {
        launch_spec_add(&box->spec, dirs, path);
        /* This one holds only symlinks, and a great many. */
        if (strcmp(path, "/etc/alternatives") != 0)
            mask_private_files(box, path);
    } else if (S_ISREG(st.st_mode)) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            sandbox_add(box, "--perms", "0644", "--file", sandbox_pass(box, fd).text, path);
    }
}

static void add_matches(struct sandbox *box, const char *name, struct launch_list *dirs)
{
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        if (wanted[i][0] != name[0])
            continue;
        char first[NAME_MAX + 1], path[PATH_MAX];
        int length = (int)strcspn(wanted[i], "/");
        snprintf(first, sizeof first, "%.*s", length, wanted[i]);
        snprintf(path, sizeof path, "/etc/%s%s", name, wanted[i] + length);
        if (fnmatch(first, name, 0) == 0)
            add_entry(box, path, dirs);
    }
}

/* Copies the lines of a passwd or group file but the one for `own`, without their passwords. */
static void append_accounts(struct buffer *out, const char *path, const char *own)
{
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, path, TEXT_MAX, &text) < 0)
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, ":");
        strsep(&line, ":");
        if (line && !(own && strcmp(name, own) == 0))
            buffer_printf(out, "%s:x:%s\n", name, line);
    }
}

static void add_accounts(struct sandbox *box)
{
    struct buffer text = {0};
    const char *home = strpbrk(box->home, ":\n") ? "/" : box->home;
    buffer_printf(&text, "%s:x:%ju:%ju::%s:/bin/sh\n", box->user, (uintmax_t)box->spec.uid,
                  (uintmax_t)box->spec.gid, home);
    append_accounts(&text, "/etc/passwd", box->user);
    add_text(box, "/etc/passwd", &text);
    append_accounts(&text, "/etc/group", NULL);
    add_text(box, "/etc/group", &text);
}

static void add_names(struct sandbox *box, struct launch_list *dirs)
{
    struct buffer text = {0};
    bool shared = box->spec.network == NETWORK_HOST;
    buffer_printf(&text, "passwd: files\ngroup: files\nhosts: files%s\n", shared ? " dns" : "");
    add_text(box, "/etc/nsswitch.conf", &text);
    if (shared) {
        add_entry(box, "/etc/hosts", dirs);
        add_entry(box, "/etc/resolv.conf", dirs);
        return;
    }
    struct utsname host = {0};
    uname(&host);
    buffer_printf(&text, "127.0.0.1 localhost %s\n::1 localhost\n", host.nodename);
    add_text(box, "/etc/hosts", &text);
}

/*
 * The system's level is git's lowest, so a repository's own identity still wins. Git's distrust of
 * other users' repositories protects nothing in here, and would stop a profile's `user`.
 */
static void add_git_config(struct sandbox *box)
{
    static const char path[] = "/etc/gitconfig";
    struct buffer text = {0};
    struct stat st;
    if (is_public(box, path, &st) && file_read(AT_FDCWD, path, TEXT_MAX, &text) < 0)
        buffer_free(&text);
    buffer_puts(&text, "\n[safe]\n\tdirectory = *\n");
    if (box->spec.workspace)
        sandbox_git_identity(box, &text);
    add_text(box, path, &text);
}

void sandbox_add_etc(struct sandbox *box, struct launch_list *dirs)
{
    sandbox_add(box, "--dir", "/etc", "--symlink", "../proc/self/mounts", "/etc/mtab");
    add_accounts(box);
    add_names(box, dirs);
    add_git_config(box);
    mask_private_files(box, "/usr/local/etc");
    DIR *listing = opendir("/etc");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        add_matches(box, entry->d_name, dirs);
    closedir(listing);
}
