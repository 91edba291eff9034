#include "policy/preset/files.h"

#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "policy/preset.h"
#include "policy/private.h"

#define SUFFIX ".yaml"
#define RESERVED "builtin" /* what `extends` calls the built-in policy */

char *settings_dir(void)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = NULL;
    if (!(config && *config == '/') && !(home = policy_home()))
        return NULL;
    autofree char *dir = home ? path_join(home, ".config/sbxfs") : path_join(config, "sbxfs");
    return dir ? path_normalize(dir) : NULL;
}

static char *own_dir(void)
{
    autofree char *settings = settings_dir();
    return settings ? path_join(settings, "presets") : NULL;
}

/* Relative places come first, so that a build tree or a moved prefix uses its own presets. */
static char *shipped_dir(void)
{
    static const char *const places[] = {".", "../share/sbxfs", "../../share/sbxfs"};
    autofree char *dir = program_own_dir();
    for (size_t i = 0; dir && i < ARRAY_SIZE(places); i++) {
        autofree char *path = text_format("%s/%s/policy/presets", dir, places[i]);
        if (path && access(path, F_OK) == 0)
            return path_normalize(path);
    }
    return strdup(PKGDATADIR "/policy/presets");
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct policy_strings preset_names(struct arena *arena)
{
    autofree char *own = own_dir(), *shipped = shipped_dir();
    const char *dirs[] = {own, shipped};
    autobuffer struct buffer found = {0};
    for (size_t i = 0; i < ARRAY_SIZE(dirs); i++) {
        autodir struct dir dir = dir_open(AT_FDCWD, dirs[i]);
        EACH_DIR_ENTRY (entry, &dir) {
            if (!text_ends_with(entry->d_name, SUFFIX))
                continue;
            char *name = arena_copy(arena, entry->d_name, strlen(entry->d_name) - strlen(SUFFIX));
            if (name && text_is_name(name) && strcmp(name, RESERVED) != 0)
                buffer_append(&found, &name, sizeof name);
        }
    }
    arena->failed |= found.failed;
    size_t total = found.length / sizeof(char *), count = 0;
    const char **names = total ? arena_array(arena, total, sizeof *names) : NULL;
    if (!names)
        return (struct policy_strings){0};
    memcpy(names, found.data, found.length);
    qsort(names, total, sizeof *names, compare_names);
    for (size_t i = 0; i < total; i++)
        if (count == 0 || strcmp(names[i], names[count - 1]) != 0)
            names[count++] = names[i];
    return (struct policy_strings){names, count};
}

static void refuse_unknown(const char *name, const char *shipped, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct policy_strings names = preset_names(&arena);
    autobuffer struct buffer all = {0};
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&all, "%s%s", i ? ", " : "", names.items[i]);
    if (all.length)
        error_fill(err, ENOENT, "", "unknown preset \"%.200s\"; the presets are %s", name,
                   all.data);
    else
        error_fill(err, ENOENT, "", "unknown preset \"%.200s\": %s has none; install sbxfs again",
                   name, shipped);
}

char *preset_find_file(const char *name, bool *is_shipped, struct error *err)
{
    if (strcmp(name, RESERVED) == 0) {
        error_fill(err, EINVAL, "", RESERVED " is the built-in policy's name, and no preset's");
        return NULL;
    }
    autofree char *own = own_dir(), *shipped = shipped_dir();
    const char *dirs[] = {own, shipped};
    for (size_t i = 0; i < ARRAY_SIZE(dirs) && text_is_name(name); i++) {
        autofree char *file = dirs[i] ? text_format("%s/%s" SUFFIX, dirs[i], name) : NULL;
        autofree char *misnamed = dirs[i] ? text_format("%s/%s.yml", dirs[i], name) : NULL;
        struct stat st;
        *is_shipped = dirs[i] == shipped;
        /* A dangling link is the owner's preset too, and fails when it is read. */
        if (file && lstat(file, &st) == 0)
            return steal_pointer(&file);
        if (misnamed && lstat(misnamed, &st) == 0) {
            error_fill(err, EINVAL, "", "a preset's file ends in " SUFFIX ": rename %s", misnamed);
            return NULL;
        }
    }
    refuse_unknown(name, shipped ?: "", err);
    return NULL;
}
