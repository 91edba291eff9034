/*
 * The sandbox's /etc. It holds what is listed here and readable by everyone on the host, and the
 * settings of packages as they were shipped (sandbox/supervisor/etc_copy.h). Listed files are
 * copied, which costs less than a mount each.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "sandbox/supervisor/etc_copy.h"
#include "sandbox/supervisor/network.h"
#include "sandbox/supervisor/sandbox.h"

#define INSIDE_DEFAULTS INSIDE_DIR "/etc"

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

/* What packages generate from their files in /usr, and reach through links from there. */
static const char *const generated[] = {"/var/lib/texmf", "/var/lib/ghostscript"};

/* Left out even as they were shipped. Each also stands for all that lies below it. */
static const char *const left_out[] = {
    /* A site's own package may ship a token in these. */
    "apt", "dpkg", "pip.conf", "npmrc", "gemrc", "maven/settings.xml", "conda", "docker",
    "containers", "environment", "environment.d", "default", "profile.d", "opt", "sbxfs",
    /* For booting, logging in and running services, which no sandbox does. */
    "init.d", "systemd", "cron*", "logrotate*", "logcheck", "pam*", "security", "selinux", "sudo*",
    "apparmor*", "polkit-1", "kernel", "grub.d", "initramfs-tools", "modprobe.d", "udev", "sysctl*",
    "network", "NetworkManager", "dhcp", "ppp", "skel", "update-motd.d", "issue*", "*user.conf",
    /* For administering the host. Each name that stays costs every start a link. */
    "debconf.conf", "ucf.conf", "PackageKit", "appstream.conf", "e2scrub.conf", "fuse.conf",
    "libaudit.conf", "sensors*", "bindresvport.blacklist", "ca-certificates", "ethertypes"};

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

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static bool is_wanted_default(const char *name)
{
    return !path_below(name, "alternatives") &&
           !matches_any(name, left_out, ARRAY_SIZE(left_out)) &&
           !matches_any(name, directories, ARRAY_SIZE(directories));
}

/* Whether the packages' settings have this file as it is now, so that a link to that will do. */
static bool is_default(const struct sandbox *box, const char *name, const struct stat *st)
{
    autofree char *path = box->etc_copy ? path_join(box->etc_copy, name) : NULL;
    struct stat copy;
    return path && lstat(path, &copy) == 0 && copy.st_size == st->st_size &&
           copy.st_mtime > st->st_ctime + 1;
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
    if (!is_link && is_default(box, name, &st))
        return;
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
    bool shared = box->spec.network == NETWORK_HOST, listed = box->spec.network == NETWORK_LIST;
    buffer_printf(&text, "passwd: files\ngroup: files\nhosts: files%s\n",
                  shared || listed ? " dns" : "");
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
    if (!listed)
        return;
    /* Without a search list, resolvers would also try each name in the host's own domain. */
    buffer_printf(&text, "nameserver %s\nsearch .\n", inet_ntoa(network_resolver(box)));
    add_text(box, "/etc/resolv.conf", &text);
}

void sandbox_add_etc_files(struct sandbox *box)
{
    sandbox_add(box, "--dir", "/etc", "--symlink", "../proc/self/mounts", "/etc/mtab");
    if (box->spec.workspace)
        box->etc_copy = etc_copy_get(box, is_wanted_default);
    add_accounts(box);
    add_names(box);
    sandbox_add_authorities(box);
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
    for (size_t i = 0; i < ARRAY_SIZE(generated); i++)
        add_directory(box, generated[i]);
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

/* One link stands for a whole directory, unless something else is to be put into that. */
static void link_defaults(struct sandbox *box, const struct launch_list *taken, int copy,
                          const char *dir)
{
    autodir struct dir listing = dir_open(copy, path_below(dir, "/etc"));
    EACH_DIR_ENTRY (entry, &listing) {
        autofree char *path = path_join(dir, entry->d_name);
        bool is_taken = !path, holds_taken = false;
        for (size_t i = 0; !is_taken && i < taken->count; i++) {
            const char *rest = path_below(taken->items[i], path);
            holds_taken |= rest != NULL;
            is_taken = rest && !*rest;
        }
        if (is_taken)
            continue;
        if (holds_taken) {
            sandbox_add(box, "--chmod", "0755", path);
            link_defaults(box, taken, copy, path);
            continue;
        }
        autofree char *target = text_format(INSIDE_DIR "%s", path);
        sandbox_add(box, "--symlink", target, path);
    }
}

void sandbox_add_etc_defaults(struct sandbox *box)
{
    const char *path = box->etc_copy;
    autoclose int copy = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (copy < 0)
        return;
    /* The last word of each of bubblewrap's options is the path that it makes. */
    struct launch_list taken = {0};
    for (char **word = box->options.items; *word; word++)
        if (text_starts_with(*word, "/etc/") && (!word[1] || text_starts_with(word[1], "--")))
            launch_spec_add(&box->spec, &taken, *word);
    autofree char *source = sandbox_reach(box, path);
    sandbox_add(box, "--ro-bind", source, INSIDE_DEFAULTS);
    link_defaults(box, &taken, copy, "/etc");
    launch_list_clear(&taken);
}
