/*
 * The sandbox's /etc. It holds only what is listed here and readable by everyone on the host.
 * Files are copied, which costs less than a mount each.
 */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "sandbox/supervisor/sandbox.h"

enum {
    TEXT_MAX = 16 << 20
};

static const char *const files[] = {
    /* The C library */
    "ld.so.cache", "localtime", "timezone", "locale.alias", "protocols", "services", "gai.conf",
    /* Which system this is */
    "os-release", "debian_version", "shells", "mime.types",
    /* TLS, shells, editors, manuals and toolchains */
    "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/openssl.cnf", "bash.bashrc", "inputrc", "vim/vimrc",
    "vim/vimrc.tiny", "manpath.config", "maven/m2.conf", "fpc.cfg"};

static const char *const directories[] = {
    /* Certificate authorities */
    "ssl/certs", "ca-certificates/extracted", "pki/ca-trust", "pki/tls/certs", "crypto-policies",
    /* Programs that do not start without their settings */
    "groff", "fonts", "java", "java-*", "maven/logging", "gnucobol", "R", "php", "mono", "texmf"};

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
    autodir struct dir listing = dir_open(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &listing) {
        struct stat st;
        if (entry->d_type == DT_LNK ||
            fstatat(listing.fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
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
}

static void add_file(struct sandbox *box, const char *name)
{
    char path[64], target[PATH_MAX] = "";
    snprintf(path, sizeof path, "/etc/%s", name);
    struct stat st;
    if (!is_public(box, path, &st) || !S_ISREG(st.st_mode))
        return;
    /* Programs tell the time zone's name from where its link leads. */
    bool is_link = readlink(path, target, sizeof target - 1) > 0;
    if (is_link && (text_starts_with(target, "/usr/") || text_starts_with(target, "../usr/"))) {
        sandbox_add(box, "--symlink", target, path);
        return;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        sandbox_add(box, "--perms", "0644", "--file", sandbox_pass(box, fd).text, path);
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

static void add_names(struct sandbox *box)
{
    struct buffer text = {0};
    bool shared = box->spec.network == NETWORK_HOST;
    buffer_printf(&text, "passwd: files\ngroup: files\nhosts: files%s\n", shared ? " dns" : "");
    add_text(box, "/etc/nsswitch.conf", &text);
    if (shared) {
        add_file(box, "hosts");
        add_file(box, "resolv.conf");
        return;
    }
    struct utsname host = {0};
    uname(&host);
    buffer_printf(&text, "127.0.0.1 localhost %s\n::1 localhost\n", host.nodename);
    add_text(box, "/etc/hosts", &text);
}

void sandbox_add_etc_files(struct sandbox *box)
{
    sandbox_add(box, "--dir", "/etc", "--symlink", "../proc/self/mounts", "/etc/mtab");
    add_accounts(box);
    add_names(box);
    sandbox_add_git_config(box);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        add_file(box, files[i]);
}

static bool add_directory(struct sandbox *box, const char *path)
{
    struct stat st;
    if (!is_public(box, path, &st) || !S_ISDIR(st.st_mode))
        return false;
    launch_spec_add(&box->spec, &box->spec.system, path);
    return true;
}

void sandbox_find_etc_dirs(struct sandbox *box)
{
    /* It holds only symlinks, and too many to look through. */
    add_directory(box, "/etc/alternatives");
    mask_private_files(box, "/usr/local/etc");
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        char pattern[64];
        snprintf(pattern, sizeof pattern, "/etc/%s", directories[i]);
        glob_t found = {0};
        glob(pattern, 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            if (add_directory(box, found.gl_pathv[j]))
                mask_private_files(box, found.gl_pathv[j]);
        globfree(&found);
    }
}
