/*
 * The certificate authorities that the caller's variables name. The sandbox gets a copy of the
 * certificates and of nothing else, since people keep keys in and beside such files.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/path.h"
#include "sandbox/caller_variables.h"
#include "sandbox/supervisor/host_files.h"

#define INSIDE_AUTHORITIES INSIDE_DIR "/authorities"
#define BUNDLE "certificates.pem"
#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"

enum {
    FILE_MAX = 4 << 20,
    COPIES_MAX = 16,    /* each takes a descriptor */
    ENTRIES_MAX = 1000, /* in all directories; each may take three of bubblewrap's arguments */
};

struct authorities {
    struct sandbox *box;
    struct launch_list named, given; /* each path that was taken, and what the sandbox has for it */
    unsigned copies, entries;
};

static void append_blocks(const char *text, const char *label, struct buffer *out)
{
    autofree char *begin = text_format("-----BEGIN %s-----", label);
    autofree char *end = text_format("-----END %s-----", label);
    out->failed |= !begin || !end;
    while (begin && end && (text = strstr(text, begin))) {
        const char *body = text + strlen(begin);
        text = body + strspn(body, BASE64);
        if (text_starts_with(text, end))
            buffer_printf(out, "%s%.*s%s\n", begin, (int)(text - body), body, end);
    }
}

/* -ENODATA if the file has none. */
static int read_certificates(const struct sandbox *box, const struct host_file *file,
                             struct buffer *out)
{
    autobuffer struct buffer text = {0};
    int result = host_file_read(box, file, FILE_MAX, &text);
    if (result < 0)
        return result;
    append_blocks(text.data ?: "", "CERTIFICATE", out);
    append_blocks(text.data ?: "", "TRUSTED CERTIFICATE", out);
    return out->failed ? -ENOMEM : out->length ? 0 : -ENODATA;
}

/* Every sandbox has these, and most variables name nothing else. */
static bool is_the_systems(const struct sandbox *box, const struct host_file *file)
{
    static const char *const places[] = {"/etc/ssl/certs", "/etc/pki/ca-trust",
                                         "/etc/pki/tls/certs", "/etc/ca-certificates/extracted",
                                         "/usr/share"};
    struct stat st;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (path_below(file->real, places[i]))
            return !sandbox_masks(box, file->real) && stat(file->real, &st) == 0 &&
                   st.st_mode & S_IROTH;
    return false;
}

/* Whoever may have chosen one of the system's files has gained nothing, so that is tried first. */
static int find_file(const struct sandbox *box, const char *path, struct host_file *file)
{
    if (host_file_find(box, path, file) == 0 && is_the_systems(box, file))
        return 0;
    host_file_free(file);
    *file = (struct host_file){0};
    return host_file_find_warily(box, path, file);
}

/* OpenSSL finds a certificate by such a name, and then reads all of that file. */
static bool is_hash_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == 8 && fnmatch(".[0-9]*", name + 8, 0) == 0;
}

static int read_directory(struct authorities *all, const char *real, const char *copy,
                          struct buffer *bundle)
{
    autodir struct dir listing = dir_open(AT_FDCWD, real);
    EACH_DIR_ENTRY (entry, &listing) {
        if (++all->entries > ENTRIES_MAX)
            return -EMFILE;
        autofree char *path = path_join(real, entry->d_name);
        autofree char *link = path_join(copy, entry->d_name);
        autohostfile struct host_file file = {0};
        autobuffer struct buffer found = {0};
        if (!path || !link || find_file(all->box, path, &file) < 0 ||
            read_certificates(all->box, &file, &found) < 0)
            continue;
        bool is_shown = is_the_systems(all->box, &file);
        if (is_hash_name(entry->d_name))
            sandbox_add(all->box, "--symlink", is_shown ? file.real : BUNDLE, link);
        if (!(is_shown && is_hash_name(entry->d_name)) && !strstr(bundle->data ?: "", found.data))
            buffer_append(bundle, found.data, found.length);
        if (bundle->length > FILE_MAX)
            return -EFBIG;
    }
    return 0;
}

/* Sets *given to the sandbox's path for the host's `path`. */
static int give(struct authorities *all, const char *path, char **given)
{
    struct sandbox *box = all->box;
    autohostfile struct host_file file = {0};
    int result = *path == '/' ? find_file(box, path, &file) : -EBADF;
    if (result < 0)
        return result;
    struct stat st;
    bool is_dir = lstat(file.real, &st) == 0 && S_ISDIR(st.st_mode);
    /* A directory in a source is read there, under the policy, since its symlinks matter. */
    if (is_the_systems(box, &file) || (is_dir && file.inside))
        return (*given = strdup(file.inside ?: file.real)) ? 0 : -ENOMEM;
    if (is_dir && file.is_writable)
        return -EPERM;
    if (all->copies == COPIES_MAX)
        return -EMFILE;
    autofree char *dir = text_format(INSIDE_AUTHORITIES "/%u", ++all->copies);
    autofree char *copy = dir ? path_join(dir, BUNDLE) : NULL;
    autobuffer struct buffer text = {0};
    result = !copy    ? -ENOMEM
             : is_dir ? read_directory(all, file.real, dir, &text)
                      : read_certificates(box, &file, &text);
    if (result < 0)
        return result;
    sandbox_add(box, "--perms", "0644", "--file", sandbox_pass_data(box, &text).text, copy);
    *given = is_dir ? steal_pointer(&dir) : steal_pointer(&copy);
    return 0;
}

static void append_path(struct authorities *all, const char *variable, const char *path,
                        struct buffer *value)
{
    struct launch_spec *spec = &all->box->spec;
    size_t at = 0;
    while (at < all->named.count && strcmp(all->named.items[at], path) != 0)
        at++;
    if (at == all->named.count) {
        autofree char *given = NULL;
        int result = give(all, path, &given);
        if (result < 0 && result != -ENOENT && result != -ENOTDIR)
            sandbox_note(all->box, "the sandbox goes without the authorities in %s (%s): %s", path,
                         variable,
                         result == -ENODATA  ? "it holds no certificate in PEM form"
                         : result == -EBADF  ? "its path is not absolute"
                         : result == -EMFILE ? "the variables name too many files"
                                             : host_file_problem(result));
        launch_spec_add(spec, &all->named, path);
        launch_spec_add(spec, &all->given, given ?: "");
    }
    if (!spec->failed && *all->given.items[at])
        buffer_printf(value, "%s%s", value->length ? ":" : "", all->given.items[at]);
}

static void take_variable(struct authorities *all, const char *entry)
{
    autofree char *name = strdup(entry);
    char *paths = name ? strchr(name, '=') : NULL;
    if (!paths)
        return;
    *paths++ = '\0';
    /* What the owner has set for the sandbox stays, unless it is this path, which is not there. */
    const char *own = sandbox_getenv(all->box, name);
    if (strcmp(name, SSH_AGENT_VARIABLE) == 0 ||
        (own && (strcmp(own, paths) != 0 || *own != '/' || host_file_is_shown(all->box, own))))
        return;
    autobuffer struct buffer value = {0};
    for (const char *path; (path = strsep(&paths, strcmp(name, "SSL_CERT_DIR") == 0 ? ":" : ""));)
        if (*path)
            append_path(all, name, path, &value);
    autofree char *setting = value.length ? text_format("%s=%s", name, value.data) : NULL;
    if (setting)
        sandbox_setenv(all->box, setting);
}

void sandbox_add_authorities(struct sandbox *box)
{
    struct authorities all = {box};
    for (char **entry = box->spec.caller_variables.items; entry && *entry; entry++)
        take_variable(&all, *entry);
    launch_list_clear(&all.named);
    launch_list_clear(&all.given);
}
