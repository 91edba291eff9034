#include "sandbox/supervisor/host_files.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/shell.h"
#include "git/programs.h"

enum {
    LINKS_MAX = 40,
    READ_FLAGS = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
};

static bool is_below_any(const char *path, const struct launch_list *dirs)
{
    for (size_t i = 0; i < dirs->count; i++)
        if (path_below(path, dirs->items[i]))
            return true;
    return false;
}

/* Like realpath(), from the real directory `from`, but it looks at nothing in a writable source. */
static int walk(const struct sandbox *box, const char *from, const char *rest, int links,
                struct host_file *file)
{
    autofree char *real = strdup(*rest == '/' ? "/" : from);
    while (real && *(rest += strspn(rest, "/"))) {
        size_t length = strcspn(rest, "/");
        autofree char *dir = real;
        autofree char *joined = text_format("%s/%.*s", dir, (int)length, rest);
        if (!(real = joined ? path_normalize(joined) : NULL))
            break;
        rest += length;
        if (is_below_any(real, &box->spec.writable) && !text_starts_with(rest, "/../")) {
            file->is_writable = true;
            return (file->real = text_format("%s%s", real, rest)) ? 0 : -ENOMEM;
        }
        char target[PATH_MAX] = "";
        if (readlink(real, target, sizeof target - 1) < 0) {
            if (errno != EINVAL)
                return -errno;
            continue;
        }
        file->has_project_link |= file_project_length(dir) > 0;
        autofree char *next = text_format("%s%s", target, rest);
        return !next                ? -ENOMEM
               : links == LINKS_MAX ? -ELOOP
                                    : walk(box, dir, next, links + 1, file);
    }
    return (file->real = steal_pointer(&real)) ? 0 : -ENOMEM;
}

int host_file_find(const struct sandbox *box, const char *path, struct host_file *file)
{
    const struct launch_spec *spec = &box->spec;
    int result = walk(box, "/", path, 0, file);
    if (result < 0)
        return result;
    const char *shortest = NULL;
    for (size_t i = 0; i < spec->sources.count; i++) {
        const char *rest = path_below(file->real, spec->sources.items[i]);
        if (rest && (!shortest || rest > shortest)) {
            shortest = rest;
            file->source = i;
        }
    }
    if (shortest && !(file->inside = path_join(spec->source_paths.items[file->source], shortest)))
        return -ENOMEM;
    return 0;
}

static int distrust_mount(void *context, const struct mount_entry *entry)
{
    struct launch_spec *spec = context;
    if (strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0)
        launch_spec_add(spec, &spec->writable, entry->point);
    return 0;
}

/* It lasts as long as the process, which builds one sandbox. */
static const struct launch_spec *untrusted_places(const struct launch_spec *spec)
{
    static struct launch_spec found;
    if (found.writable.count || found.failed)
        return &found;
    autofree char *state = spec->workspace ? path_parent(spec->workspace) : NULL;
    launch_spec_add(&found, &found.writable, state);
    launch_spec_add_all(&found, &found.writable, launch_list_strings(&spec->writable));
    if (mountinfo_each(distrust_mount, &found) < 0)
        found.failed = true;
    return &found;
}

int host_file_find_warily(const struct sandbox *box, const char *path, struct host_file *file)
{
    const struct launch_spec *untrusted = untrusted_places(&box->spec);
    struct sandbox wary = *box;
    wary.spec.writable = untrusted->writable;
    return untrusted->failed ? -ENOMEM : host_file_find(&wary, path, file);
}

void host_file_free(struct host_file *file)
{
    free(file->real);
    free(file->inside);
}

static int read_regular(int fd, size_t limit, struct buffer *out)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (S_ISCHR(st.st_mode)) /* as /dev/null, which turns a setting off */
        return -ENOENT;
    return S_ISREG(st.st_mode) ? file_read_all(fd, limit, out) : -EINVAL;
}

int host_file_read_unchecked(const char *path, size_t limit, struct buffer *out)
{
    /* Merely opening a device can have an effect. */
    autoclose int place = open(path, O_PATH | O_CLOEXEC);
    struct stat st;
    if (place < 0 || fstat(place, &st) < 0)
        return -errno;
    /* Files in /proc have no size, and reading one can have an effect too. */
    if (!S_ISREG(st.st_mode) || st.st_size == 0)
        return S_ISREG(st.st_mode) ? 0 : -EINVAL;
    autoclose int fd = open(file_fd_path(place).text, READ_FLAGS);
    return fd < 0 ? -errno : read_regular(fd, limit, out);
}

static char *path_in_view(const struct launch_spec *spec, const struct host_file *file)
{
    const char *top = spec->source_paths.items[file->source];
    for (size_t i = 0; i < spec->extras.count; i++)
        if (strcmp(top, spec->extras.items[i]) == 0)
            return text_format("runs/%s/extra/%zu%s", spec->run, i, file->inside + strlen(top));
    return text_format("files%s", file->inside);
}

int host_file_read(const struct sandbox *box, const struct host_file *file, size_t limit,
                   struct buffer *out)
{
    if (!file->inside && sandbox_masks(box, file->real))
        return -EPERM;
    /* Looking for what is not there must not count as a denial. */
    if (file->inside && lstat(file->real, &(struct stat){0}) < 0)
        return -errno;
    autofree char *below = file->inside ? path_in_view(&box->spec, file) : strdup(file->real + 1);
    if (!below)
        return -ENOMEM;
    const char *view =
        launch_spec_is_cached(&box->spec, below) ? box->spec.cached_view : box->spec.view;
    autoclose int top = open(file->inside ? view : "/", O_PATH | O_CLOEXEC);
    if (top < 0)
        return -errno;
    autoclose int fd = file_open_beneath(top, below, READ_FLAGS, 0, 0);
    return fd == -ENOENT && file->inside ? -EACCES : fd < 0 ? fd : read_regular(fd, limit, out);
}

const char *host_file_problem(int result)
{
    return result == -EPERM    ? "it may hold a secret"
           : result == -EINVAL ? "it is not a regular file"
           : result == -ELOOP  ? "a symlink in the way cannot be followed safely"
           : result == -EACCES ? "the session may not read it"
                               : strerror(-result);
}

static bool is_in_place(const struct sandbox *box, const char *path)
{
    static const char *const roots[] = {"/usr", "/bin", "/sbin", "/lib", "/etc/alternatives"};
    const struct launch_spec *spec = &box->spec;
    bool shown = is_below_any(path, &spec->system);
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
        shown |= path_below(path, roots[i]) != NULL;
    for (size_t i = 0; i < box->presets.count; i++) {
        const struct preset_item *item = &box->presets.items[i];
        shown |= (item->kind == PRESET_SHOW || item->kind == PRESET_LINK) &&
                 path_below(path, item->text);
        shown |= item->kind == PRESET_SHOW && path_below(path, item->detail);
    }
    return shown || is_below_any(path, &spec->source_paths);
}

bool host_file_is_shown(const struct sandbox *box, const char *path)
{
    autofree char *normal = path_normalize(path);
    if (!normal || !is_in_place(box, normal))
        return false;
    autofree char *real = realpath(path, NULL);
    for (size_t i = 0; i < box->spec.extras.count; i++)
        if (strcmp(normal, box->spec.extras.items[i]) == 0)
            return true;
    return !real || is_in_place(box, real) || is_below_any(real, &box->spec.sources);
}

char *host_file_advice(const struct sandbox *box, const char *path)
{
    struct stat st;
    if (!box->spec.builtin) {
        bool is_dir = stat(path, &st) == 0 && S_ISDIR(st.st_mode);
        return text_format(is_dir ? "add %s to `system` in the policy"
                                  : "mount %s at that same path in the policy",
                           path);
    }
    struct buffer text = {0};
    buffer_puts(&text, "add --read ");
    shell_quote(&text, path);
    return buffer_steal(&text);
}

char *host_file_expand(const char *path)
{
    if (*path != '~')
        return strdup(path);
    size_t length = strcspn(path, "/");
    autofree char *name = length > 1 ? strndup(path + 1, length - 1) : NULL;
    const struct passwd *account = name ? getpwnam(name) : NULL;
    const char *home = length == 1 ? getenv("HOME") : account ? account->pw_dir : NULL;
    return text_format("%s%s", home ?: "/nonexistent", path + length);
}

struct program_check {
    const struct sandbox *box;
    char *missing;
};

static bool check_path(void *context, const char *named)
{
    struct program_check *check = context;
    autofree char *path = host_file_expand(named);
    if (path && *path == '/' && !host_file_is_shown(check->box, path) && access(path, F_OK) == 0)
        check->missing = steal_pointer(&path);
    return !check->missing;
}

char *host_file_missing_program(const struct sandbox *box, const char *command)
{
    struct program_check check = {box};
    if (programs_each(command, check_path, &check) < 0 || check.missing)
        return check.missing;
    command += strspn(command, " \t\"'");
    autofree char *name = strndup(command, strcspn(command, " \t\"';|&"));
    autofree char *dirs = strdup(sandbox_getenv(box, "PATH") ?: "");
    autofree char *first = NULL;
    if (!name || !*name || strchr(name, '/'))
        return NULL;
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        autofree char *path = *dir == '/' ? path_join(dir, name) : NULL;
        if (!path || access(path, X_OK) < 0)
            continue;
        if (host_file_is_shown(box, path))
            return NULL;
        if (!first)
            first = steal_pointer(&path);
    }
    return steal_pointer(&first);
}
