/* The sandbox's file tree: what is bound where, and in which order. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/program.h"
#include "sandbox/paths.h"
#include "sandbox/supervisor/sandbox.h"
#include "sandbox/supervisor/save_dirs.h"

/* At one path, a later kind lies over an earlier one. */
enum kind {
    LINK, /* no mount, but a symlink to `source` */
    SYSTEM,
    MASK,
    PRIVATE, /* the home and temporary directories, whose content the session chooses */
    WORKSPACE,
    EXTRA,
};

struct bind {
    enum kind kind;
    char *path;
    char *source;                /* as bubblewrap reaches it; for a mask, what is masked */
    char *host;                  /* as this process reaches it */
    struct mount_points *points; /* PRIVATE: of the directory behind it */
    char *storage;               /* PRIVATE: that directory, until it is served for saves */
    bool is_saved;               /* EXTRA: it shows in the bind that holds it, without a mount */
};

struct bind_list {
    struct sandbox *box;
    struct bind *binds;
    size_t count;
    char *view, *cached_view; /* as bubblewrap reaches them */
};

static void tree_free(struct bind_list *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        free(tree->binds[i].path);
        free(tree->binds[i].source);
        free(tree->binds[i].host);
        free(tree->binds[i].storage);
        if (tree->binds[i].points != tree->box->home_points)
            mount_points_close(tree->binds[i].points, false);
    }
    free(tree->binds);
    free(tree->view);
    free(tree->cached_view);
}

/* Takes over `source`, `host`, and any `points` but the home's. */
static void add(struct bind_list *tree, enum kind kind, const char *path, char *source, char *host,
                struct mount_points *points)
{
    struct bind bind = {kind, path ? strdup(path) : NULL, source, host, points};
    struct bind *binds = reallocarray(tree->binds, tree->count + 1, sizeof bind);
    if (binds)
        tree->binds = binds;
    if (binds && bind.path && source && host) {
        binds[tree->count++] = bind;
        return;
    }
    free(bind.path);
    free(source);
    free(host);
    if (points != tree->box->home_points)
        mount_points_close(points, false);
    tree->box->spec.failed = true;
}

static void add_from_view(struct bind_list *tree, enum kind kind, const char *path,
                          const char *part, struct mount_points *points)
{
    const struct launch_spec *spec = &tree->box->spec;
    bool is_cached = part && launch_spec_is_cached(spec, part);
    add(tree, kind, path, part ? path_join(is_cached ? tree->cached_view : tree->view, part) : NULL,
        part ? path_join(is_cached ? spec->cached_view : spec->view, part) : NULL, points);
}

static void add_masks(struct bind_list *tree, const char *path, const char *real)
{
    const struct launch_list *masked = &tree->box->spec.masked;
    for (size_t i = 0; real && i < masked->count; i++) {
        const char *rest = path_below(masked->items[i], real);
        if (!rest || access(masked->items[i], F_OK) < 0)
            continue;
        autofree char *inside = path_join(path, rest);
        add(tree, MASK, inside, strdup(masked->items[i]), strdup(masked->items[i]), NULL);
    }
}

static void add_system(struct bind_list *tree, const char *path)
{
    autofree char *real = realpath(path, NULL);
    /* One that is gone is left to bubblewrap, which names it. */
    add(tree, SYSTEM, path, strdup(real ?: path), strdup(real ?: path), NULL);
    add_masks(tree, path, real);
}

/* Binds are recursive, and would bring another session's bare mount along. */
static int mask_mount(void *context, const struct mount_entry *entry)
{
    struct sandbox *box = context;
    if (strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0 && !sandbox_masks(box, entry->point))
        launch_spec_add(&box->spec, &box->spec.masked, entry->point);
    return 0;
}

static int add_system_dirs(struct bind_list *tree, struct error *err)
{
    struct sandbox *box = tree->box;
    int result = mountinfo_each(mask_mount, box);
    if (result < 0)
        return error_system(err, result, "cannot read the mount table");
    for (size_t i = 0; paths_system_dirs[i]; i++) {
        char target[PATH_MAX] = "";
        if (readlink(paths_system_dirs[i], target, sizeof target - 1) > 0)
            sandbox_add(box, "--symlink", target, paths_system_dirs[i]);
        else if (errno == EINVAL)
            add_system(tree, paths_system_dirs[i]);
    }
    size_t asked_for = box->spec.system.count;
    sandbox_find_etc_dirs(box);
    for (size_t i = 0; i < box->spec.system.count; i++)
        if (i < asked_for || !paths_is_taken(&box->spec, box->spec.system.items[i]))
            add_system(tree, box->spec.system.items[i]);
    return 0;
}

/* Bound read-only rather than run by descriptor, through which root could change the file. */
static int add_program(struct sandbox *box, const char *name, const char *path, struct error *err)
{
    autofree char *found = program_find(name, err);
    if (!found)
        return -ENOENT;
    if (path_below(found, "/usr") && !sandbox_masks(box, found)) {
        sandbox_add(box, "--symlink", found, path);
        return 0;
    }
    autofree char *source = sandbox_reach(box, found);
    sandbox_add(box, "--ro-bind", source, path);
    return 0;
}

static int add_workspace(struct bind_list *tree, struct error *err)
{
    const struct launch_spec *spec = &tree->box->spec;
    size_t first = tree->count;
    for (size_t i = 0; i < spec->mounts.count; i++) {
        autofree char *part = text_format("files%s", spec->mounts.items[i]);
        add_from_view(tree, WORKSPACE, spec->mounts.items[i], part, NULL);
    }
    for (size_t i = 0; i < spec->extras.count; i++) {
        autofree char *part = text_format("runs/%s/extra/%zu", spec->run, i);
        add_from_view(tree, EXTRA, spec->extras.items[i], part, NULL);
    }
    for (size_t i = first; i < tree->count; i++) {
        const char *path = tree->binds[i].path, *clash = paths_find_reserved(path);
        if (clash && !path_below(path, "/dev/shm"))
            return error_set(err, EINVAL, "cannot put %s in the sandbox: it needs %s for itself",
                             path, clash);
    }
    autofree char *control = text_format("runs/%s/control", spec->run);
    add_from_view(tree, WORKSPACE, "/.sbx", control, NULL);
    return 0;
}

void sandbox_choose_private_paths(struct sandbox *box)
{
    struct launch_spec *spec = &box->spec;
    spec->failed |= !(box->home = paths_choose_home(spec));
    launch_spec_set(spec, &box->tmp, paths_is_taken(spec, "/tmp") ? INSIDE_DIR "/tmp" : "/tmp");
}

/* The session may have closed it to itself, and the profile may have a new user. */
static int make_usable(const struct launch_spec *spec, const char *dir)
{
    struct stat st;
    if (stat(dir, &st) < 0) {
        int result = file_make_dirs(dir, 0700);
        if (result < 0 || stat(dir, &st) < 0)
            return result ?: -errno;
    }
    if ((st.st_uid != spec->uid && chown(dir, spec->uid, spec->gid) < 0) ||
        (~st.st_mode & S_IRWXU && chmod(dir, S_IRWXU) < 0))
        return -errno;
    return 0;
}

/* Under a disk limit the daemon serves it, as `part` of the view, and counts what it holds. */
static int add_private(struct bind_list *tree, const char *path, const char *storage,
                       const char *part, struct error *err)
{
    struct sandbox *box = tree->box;
    int result = make_usable(&box->spec, storage);
    if (result < 0)
        return error_system(err, result, "cannot prepare %s", storage);
    bool is_home = storage == box->spec.home;
    struct mount_points *points =
        mount_points_open(storage, is_home, box->switches ? box->spec.uid : (uid_t)-1,
                          box->switches ? box->spec.gid : (gid_t)-1, err);
    if (!points)
        return error_value(err->number);
    if (is_home)
        box->home_points = points;
    if (box->spec.disk && part)
        add_from_view(tree, PRIVATE, path, part, points);
    else
        add(tree, PRIVATE, path, sandbox_reach(box, storage), strdup(storage), points);
    if (box->spec.failed || !(tree->binds[tree->count - 1].storage = strdup(storage)))
        return error_system(err, ENOMEM, "cannot prepare the sandbox");
    return 0;
}

static int add_session(struct bind_list *tree, struct error *err)
{
    struct sandbox *box = tree->box;
    autofree char *part = text_format("runs/%s/tmp", box->spec.run);
    if (!(tree->view = sandbox_reach(box, box->spec.view)) ||
        (box->spec.cached_view && !(tree->cached_view = sandbox_reach(box, box->spec.cached_view))))
        return error_system(err, ENOMEM, "cannot prepare the sandbox");
    return add_workspace(tree, err) ?: add_private(tree, box->home, box->spec.home, "home", err) ?: add_private(tree, box->tmp, box->spec.tmp, part, err) ?: add_program(box, "sbxfs", INSIDE_BIN "/sbxfs", err);
}

/* Whether one of the first `count` binds gives the path already, or keeps a preset from it. */
static bool is_occupied(const struct bind_list *tree, size_t count, const struct preset_item *item)
{
    for (const struct bind *bind = tree->binds; bind < tree->binds + count; bind++) {
        bool is_private = bind->kind == PRIVATE;
        bool is_under_home =
            path_below(tree->box->home, bind->path) && path_below(item->text, tree->box->home);
        if (path_below(item->text, bind->path) && !is_private && !is_under_home)
            return true;
        if (path_below(bind->path, item->text) && (is_private || item->kind == PRESET_LINK))
            return true;
    }
    return paths_find_reserved(item->text);
}

static void add_presets(struct bind_list *tree)
{
    const struct preset_items *presets = &tree->box->presets;
    size_t others = tree->count;
    for (size_t i = 0; i < presets->count; i++) {
        const struct preset_item *item = &presets->items[i];
        if (item->kind > PRESET_LINK || is_occupied(tree, others, item))
            continue;
        if (item->kind == PRESET_LINK) {
            add(tree, LINK, item->text, strdup(item->detail), strdup(item->text), NULL);
            continue;
        }
        add(tree, SYSTEM, item->text, sandbox_reach(tree->box, item->detail), strdup(item->detail),
            NULL);
        add_masks(tree, item->text, item->detail);
    }
}

static bool is_directory(const char *path)
{
    struct stat st;
    return stat(path, &st) < 0 || S_ISDIR(st.st_mode);
}

/* Bubblewrap would make a missing one as the session, and so in a source or its draft. */
static int check_mount_point(const struct bind *outer, const struct bind *bind, struct error *err)
{
    autoclose int dir = open(outer->host, O_PATH | O_CLOEXEC);
    autoclose int fd =
        dir < 0 ? -errno
                : file_open_beneath(dir, path_below(bind->path, outer->path), O_PATH, 0, 0);
    bool directory = is_directory(bind->host);
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0 && (directory ? S_ISDIR(st.st_mode) : S_ISREG(st.st_mode)))
        return 0;
    return error_set(err, ENOENT,
                     "cannot put %s in the sandbox: it lies in %s, where the session has no %s of "
                     "that name; make one there, or leave this path out",
                     bind->path, outer->path, directory ? "directory" : "file");
}

/* Bubblewrap is left to make only those that lie in its own memory. */
static int prepare_mount_point(const struct bind *outer, const struct bind *bind, struct error *err)
{
    if (!outer || outer->kind < PRIVATE || strcmp(outer->path, bind->path) == 0)
        return 0;
    if (outer->kind != PRIVATE)
        return check_mount_point(outer, bind, err);
    /* A file that is saved needs only its directory. */
    autofree char *path = bind->is_saved ? path_parent(bind->path) : strdup(bind->path);
    int result = path ? mount_points_make(outer->points, path_below(path, outer->path),
                                          bind->is_saved || is_directory(bind->host))
                      : -ENOMEM;
    return result < 0
               ? error_system(err, result, "cannot make room for %s in the sandbox", bind->path)
               : 0;
}

/* Outer paths first. */
static int compare_binds(const void *left, const void *right)
{
    const struct bind *a = left, *b = right;
    return strcmp(a->path, b->path) ?: (int)a->kind - (int)b->kind ?: strcmp(a->source, b->source);
}

static void sort_binds(struct bind_list *tree)
{
    if (tree->count)
        qsort(tree->binds, tree->count, sizeof *tree->binds, compare_binds);
}

static struct bind *enclosing(const struct bind_list *tree, struct bind *bind)
{
    for (struct bind *outer = bind; outer-- > tree->binds;)
        if (path_below(bind->path, outer->path))
            return outer;
    return NULL;
}

static bool is_written_file(const struct bind_list *tree, const struct bind *bind)
{
    for (char **path = tree->box->spec.written.items; path && *path; path++)
        if (bind->kind == EXTRA && strcmp(*path, bind->path) == 0)
            return !is_directory(bind->host);
    return false;
}

/* Gives a --write file that lies in no bind a private directory. Returns 1 if it has made one. */
static int add_save_dir(struct bind_list *tree, struct bind *file, struct error *err)
{
    if (enclosing(tree, file) || !is_written_file(tree, file))
        return 0;
    autofree char *dir = path_parent(file->path);
    if (!dir)
        return error_system(err, ENOMEM, "cannot prepare the sandbox");
    if (paths_find_reserved(dir) || paths_is_the_systems(dir))
        return 0;
    autofree char *storage = save_dirs_make_storage(tree->box, dir, err);
    return storage ? add_private(tree, dir, storage, NULL, err) ?: 1 : error_value(err->number);
}

static int serve_for_saves(struct bind_list *tree, struct bind *dir, struct error *err)
{
    autofree char *storage = steal_pointer(&dir->storage);
    if (!storage)
        return 0;
    autofree char *part = save_dirs_serve(tree->box, dir->path, storage, err);
    if (!part)
        return error_value(err->number);
    free(dir->source);
    dir->source = path_join(tree->view, part);
    return 0;
}

/* Lets programs save the --write files by rename: see sandbox/supervisor/save_dirs.h. */
static int prepare_saves(struct bind_list *tree, struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < tree->count && result >= 0; i++) {
        if ((result = add_save_dir(tree, &tree->binds[i], err)) > 0)
            sort_binds(tree);
    }
    for (size_t i = 0; i < tree->count && result >= 0; i++) {
        struct bind *file = &tree->binds[i], *outer = enclosing(tree, file);
        file->is_saved = outer && outer->kind == PRIVATE && is_written_file(tree, file);
        if (file->is_saved)
            result = serve_for_saves(tree, outer, err);
    }
    return result < 0 ? result : 0;
}

static int make_link(struct sandbox *box, const struct bind *outer, const struct bind *link,
                     struct error *err)
{
    if (!outer) {
        sandbox_add(box, "--symlink", link->source, link->path);
        return 0;
    }
    int result =
        mount_points_link(outer->points, path_below(link->path, outer->path), link->source);
    /* If it is busy, another run of the session still has the link that the host had before. */
    return result < 0 && result != -EBUSY
               ? error_system(err, result, "cannot make room for %s in the sandbox", link->path)
               : 0;
}

static int emit(struct bind_list *tree, struct error *err)
{
    struct sandbox *box = tree->box;
    struct launch_list masks = {0};
    int result = 0;
    for (size_t i = 0; i < tree->count && result == 0; i++) {
        struct bind *bind = &tree->binds[i], *outer = enclosing(tree, bind);
        bool covered = i + 1 < tree->count && strcmp(bind->path, bind[1].path) == 0;
        if (bind->kind == MASK && outer && outer->kind > MASK)
            continue;
        if (bind->kind == LINK) {
            result = make_link(box, outer, bind, err);
            continue;
        }
        result = prepare_mount_point(outer, bind, err);
        if (bind->is_saved)
            continue;
        if (bind->kind != MASK) {
            sandbox_add(box, bind->kind == SYSTEM ? "--ro-bind" : "--bind", bind->source,
                        bind->path);
        } else if (!is_directory(bind->host)) {
            sandbox_add(box, "--ro-bind", "/dev/null", bind->path);
        } else {
            sandbox_add(box, "--tmpfs", bind->path);
            if (!covered)
                launch_spec_add(&box->spec, &masks, bind->path);
        }
    }
    for (size_t i = 0; i < masks.count; i++)
        sandbox_add(box, "--remount-ro", masks.items[i]);
    launch_list_clear(&masks);
    return result;
}

static bool covers_etc(const struct bind_list *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (path_below("/etc", tree->binds[i].path))
            return true;
    return false;
}

static void add_kernel_dirs(struct sandbox *box)
{
    sandbox_add(box, "--proc", "/proc", "--dev", "/dev");
    char size[24];
    snprintf(size, sizeof size, "%ju", (uintmax_t)box->spec.disk);
    if (box->spec.disk)
        sandbox_add(box, "--size", size);
    sandbox_add(box, "--tmpfs", "/dev/shm");
    /* Root needs no capability to write /proc/sys, or to change the modes in every /proc. */
    if (box->as_root)
        sandbox_add(box, "--remount-ro", "/proc");
}

int sandbox_add_mounts(struct sandbox *box, struct error *err)
{
    AUTO(tree_free) struct bind_list tree = {box};
    add_kernel_dirs(box);
    int result = add_system_dirs(&tree, err) ?: add_program(box, "sbxfs-init", INSIDE_INIT, err);
    for (char **path = box->spec.lent.items; path && *path; path++)
        add(&tree, SYSTEM, *path, sandbox_reach(box, *path), strdup(*path), NULL);
    for (size_t i = 0; i < box->socket_paths.count && !box->spec.failed; i++) {
        const char *source = box->socket_sources.items[i];
        add(&tree, SYSTEM, box->socket_paths.items[i], sandbox_reach(box, source), strdup(source),
            NULL);
    }
    if (result == 0 && box->spec.workspace)
        result = add_session(&tree, err);
    if (result < 0)
        return result;
    add_presets(&tree);
    sort_binds(&tree);
    result = (box->spec.written.count ? prepare_saves(&tree, err) : 0) ?: emit(&tree, err);
    mount_points_sweep(box->home_points);
    if (result == 0 && !covers_etc(&tree))
        sandbox_add_etc_defaults(box);
    /* These are in memory: a write there would seem to work, and be lost. */
    sandbox_add(box, "--remount-ro", "/dev", "--remount-ro", "/");
    return result;
}
