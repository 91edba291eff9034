#include "policy/preset/search.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"

enum {
    LINKS_MAX = 40,
    MATCHES_MAX = 4096,
};

/* Of const char *. */
#define EACH_STRING(path, list)                                                                    \
    for (size_t at_ = 0; at_ < (list)->length / sizeof(char *) &&                                  \
                         ((path) = ((const char **)(void *)(list)->data)[at_]);                    \
         at_++)

void preset_search_add(struct preset_search *search, enum preset_item_kind kind, const char *text,
                       const char *detail, unsigned line)
{
    struct preset_item item = {kind, text, detail, search->preset->file, line};
    buffer_append(&search->found, &item, sizeof item);
}

static bool lies_in(const struct buffer *dirs, const char *path)
{
    const char *dir;
    EACH_STRING (dir, dirs)
        if (path_below(path, dir))
            return true;
    return false;
}

bool preset_search_distrusts(const struct preset_search *search, const char *path)
{
    return lies_in(&search->untrusted, path);
}

/* The real path of `path`, and in `type` what is there. NULL if a session had a say in that. */
static const char *follow(struct preset_search *search, const char *path, mode_t *type)
{
    struct resolution resolved;
    loader_resolve(&search->loader, path, false, &resolved);
    *type = resolved.type;
    for (size_t i = 0; i < resolved.link_count; i++)
        if (preset_search_distrusts(search, resolved.links[i]))
            return NULL;
    return preset_search_distrusts(search, resolved.end) ? NULL : resolved.end;
}

static const char *join(struct preset_search *search, const char *dir, const char *rest)
{
    const char *joined = loader_format(&search->loader, "%s/%s", dir, rest);
    return arena_take(&search->loader.arena, path_normalize(joined)) ?: "/";
}

/* Appends the paths that `pattern` matches below `dir`. Wildcards in `dir` are plain text. */
static void match(struct preset_search *search, const char *dir, const char *pattern,
                  struct buffer *out)
{
    mode_t type;
    pattern += strspn(pattern, "/");
    if (!strpbrk(pattern, PRESET_WILDCARDS)) {
        const char *path = join(search, dir, pattern);
        follow(search, path, &type);
        if (type)
            buffer_append(out, &path, sizeof path);
        search->found.failed |= out->failed;
        return;
    }
    size_t length = strcspn(pattern, "/");
    const char *name = loader_format(&search->loader, "%.*s", (int)length, pattern);
    if (!strpbrk(name, PRESET_WILDCARDS)) {
        match(search, join(search, dir, name), pattern + length, out);
        return;
    }
    const char *real = follow(search, dir, &type);
    if (!real || type != S_IFDIR)
        return;
    autodir struct dir listing = dir_open(AT_FDCWD, real);
    EACH_DIR_ENTRY (entry, &listing)
        if (out->length / sizeof(char *) < MATCHES_MAX &&
            fnmatch(name, entry->d_name, FNM_PERIOD) == 0)
            match(search, join(search, dir, entry->d_name), pattern + length, out);
}

static void match_absolute(struct preset_search *search, const char *pattern, struct buffer *out)
{
    const char *rest, *start = preset_path_start(pattern, &rest);
    if (start)
        match(search, start, rest, out);
}

/* A path with symlinks on its way is shown at its real path too. `within` may be NULL. */
static void show(struct preset_search *search, const char *path, const char *within, unsigned line)
{
    mode_t type;
    const char *real = follow(search, path, &type), *problem = NULL;
    if (!real)
        problem = "it leads through a source, a --write path or sbxfs's state";
    else if (type != S_IFDIR && type != S_IFREG)
        problem = "it is neither a file nor a directory";
    else if (preset_path_is_too_wide(real) || preset_path_is_too_wide(path))
        problem = "it holds too much besides a tool";
    else if (within && !path_below(real, within))
        problem = "it leads out of its installation";
    if (problem) {
        preset_search_add(search, PRESET_SKIP, path, problem, line);
        return;
    }
    preset_search_add(search, PRESET_SHOW, path, real, line);
    preset_search_add(search, PRESET_SHOW, real, real, line);
}

/* If the file is a symlink, both it and its target are hidden. */
static void hide(struct preset_search *search, const char *path, unsigned line)
{
    struct loader *loader = &search->loader;
    const char *dir = loader_real_path(loader, loader_parent(loader, path));
    preset_search_add(search, PRESET_HIDE, join(search, dir, path_name(path)), NULL, line);
    preset_search_add(search, PRESET_HIDE, loader_real_path(loader, path), NULL, line);
}

static bool has_marker(struct preset_search *search, const char *dir)
{
    const struct preset_list *markers = &search->preset->installation.markers;
    autobuffer struct buffer found = {0};
    for (size_t i = 0; i < markers->count && !found.length; i++)
        match(search, dir, markers->items[i], &found);
    return found.length || !markers->count;
}

static void show_installation(struct preset_search *search, const char *dir)
{
    const struct preset_installation *layout = &search->preset->installation;
    mode_t type;
    const char *path, *real = follow(search, dir, &type);
    if (!real || type != S_IFDIR || preset_path_is_too_wide(real) || preset_path_is_too_wide(dir))
        return;
    bool is_system = preset_path_is_system(dir) && preset_path_is_system(real);
    if (!is_system && !has_marker(search, real))
        return;
    autobuffer struct buffer parts = {0};
    for (size_t i = 0; i < layout->paths.count && !is_system; i++) {
        autobuffer struct buffer found = {0};
        match(search, dir, layout->paths.items[i], &found);
        EACH_STRING (path, &found)
            show(search, path, real, layout->paths.lines[i]);
        if (found.length)
            buffer_append(&parts, found.data, found.length);
    }
    search->found.failed |= parts.failed;
    /*
     * One installation may lie in another, as npm's does in node's lib. A file that the inner one
     * does not have is no reason to take the outer one apart.
     */
    for (size_t i = 0; i < layout->hide.count; i++) {
        const char *file = join(search, dir, layout->hide.items[i]);
        if (lies_in(&parts, file) || access(file, F_OK) == 0)
            hide(search, file, layout->hide.lines[i]);
    }
}

/* The installation of the programs in `dir`: PREFIX for PREFIX/bin and PREFIX/condabin. */
static const char *installation_of(struct preset_search *search, const char *dir)
{
    return text_ends_with(dir, "bin") ? loader_parent(&search->loader, dir) : dir;
}

static void show_installation_of(struct preset_search *search, const char *dir,
                                 const char *real_dir)
{
    const char *named = installation_of(search, dir), *real = installation_of(search, real_dir);
    /* Only a marker tells a ~/bin that leads into a tool from one that leads to other things. */
    if (preset_path_is_too_wide(named) && !search->preset->installation.markers.count)
        return;
    bool is_same = strcmp(loader_real_path(&search->loader, named), real) == 0;
    show_installation(search, is_same ? named : real);
}

/* Where the symlink `link`, a path in a real directory, points. */
static const char *next_step(struct preset_search *search, const char *link)
{
    struct loader *loader = &search->loader;
    char target[PATH_MAX] = "";
    if (readlink(link, target, sizeof target - 1) < 0)
        return NULL;
    const char *next = loader_join(loader, loader_parent(loader, link), target);
    const char *dir = loader_parent(loader, next);
    return join(search, strstr(dir, "..") ? loader_real_path(loader, dir) : dir, path_name(next));
}

/*
 * A symlink on the way to a program stays one, because programs find the rest of their files from
 * where they really are. Each step may lie in an installation of its own, as those of a virtual
 * environment and its interpreter do.
 */
static void show_program(struct preset_search *search, const char *path, unsigned line)
{
    for (int links = 0; path && links < LINKS_MAX; links++) {
        mode_t type;
        const char *dir = loader_parent(&search->loader, path);
        const char *real_dir = follow(search, dir, &type);
        if (!real_dir)
            return;
        show_installation_of(search, dir, real_dir);
        const char *here = join(search, real_dir, path_name(path));
        if (strcmp(path, here) != 0)
            preset_search_add(search, PRESET_LINK, path, here, line);
        if (loader_type(&search->loader, here) != S_IFLNK) {
            show(search, here, NULL, line);
            return;
        }
        if ((path = next_step(search, here)))
            preset_search_add(search, PRESET_LINK, here, path, line);
    }
}

static bool has_name(const struct buffer *paths, const char *name)
{
    const char *path;
    EACH_STRING (path, paths)
        if (strcmp(path_name(path), name) == 0)
            return true;
    return false;
}

/* Shows the first program of each name on the PATH that no session can have put there. */
static void show_programs(struct preset_search *search, const char *pattern, unsigned line)
{
    autofree char *dirs = strdup(getenv("PATH") ?: "");
    autobuffer struct buffer shown = {0};
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        autobuffer struct buffer found = {0};
        if (*dir == '/')
            match(search, dir, pattern, &found);
        const char *path;
        EACH_STRING (path, &found) {
            mode_t type;
            const char *real = follow(search, path, &type);
            if (!real || type != S_IFREG || access(real, X_OK) < 0 ||
                has_name(&shown, path_name(path)))
                continue;
            buffer_append(&shown, &path, sizeof path);
            show_program(search, path, line);
        }
    }
    search->found.failed |= !dirs || shown.failed;
}

void preset_search_paths(struct preset_search *search)
{
    const struct preset *preset = search->preset;
    const char *path;
    for (size_t i = 0; i < preset->paths.count; i++) {
        autobuffer struct buffer found = {0};
        match_absolute(search, preset->paths.items[i], &found);
        EACH_STRING (path, &found)
            show(search, path, NULL, preset->paths.lines[i]);
    }
    for (size_t i = 0; i < preset->installation.places.count; i++) {
        autobuffer struct buffer found = {0};
        match_absolute(search, preset->installation.places.items[i], &found);
        EACH_STRING (path, &found)
            show_installation(search, path);
    }
    for (size_t i = 0; i < preset->programs.count; i++)
        show_programs(search, preset->programs.items[i], preset->programs.lines[i]);
    for (size_t i = 0; i < preset->hide.count; i++) {
        const char *rest, *start = preset_path_start(preset->hide.items[i], &rest);
        if (start)
            hide(search, join(search, start, rest), preset->hide.lines[i]);
    }
}
