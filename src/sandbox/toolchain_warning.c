/* Tells the owner that a sandbox has another node, python or the like than they do, or none. */
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "sandbox/toolchain.h"

#define SEPARATORS " \t\n;&|()`'\"="
#define SHELLS "sh bash dash zsh fish ksh"
#define BUILD_TOOLS "make gmake ninja cmake ctest meson just"

struct comparison {
    const struct launch_spec *spec;
    bool seeks_missing;
    struct launch_spec own;   /* keeps the lists below */
    struct launch_list dirs;  /* the absolute entries of the PATH */
    struct launch_list words; /* of the command line */
    bool runs_anything;       /* the command line does not tell what it will start */
    struct preset_items shown;
    bool resolved; /* `shown` is filled */
};

static void comparison_free(struct comparison *self)
{
    launch_list_clear(&self->dirs);
    launch_list_clear(&self->words);
    preset_items_free(&self->shown);
}

static bool lies_in(const struct launch_list *dirs, const char *path)
{
    for (size_t i = 0; i < dirs->count; i++)
        if (path_below(path, dirs->items[i]))
            return true;
    return false;
}

static bool is_given(struct comparison *self, const char *path)
{
    const struct launch_spec *spec = self->spec;
    if (preset_path_is_system(path) || lies_in(&spec->system, path) ||
        lies_in(&spec->mounts, path) || lies_in(&spec->extras, path))
        return true;
    struct error ignored;
    /* If this fails, so will the launch, with a message of its own. */
    if (!self->resolved && spec->presets.count &&
        toolchain_resolve(spec, launch_list_strings(&spec->presets), &self->shown, &ignored) < 0)
        self->own.failed = true;
    self->resolved = true;
    return preset_items_cover(&self->shown, path);
}

/* The first program of that name on the PATH: the caller's or, with `inside`, the sandbox's. */
static char *find(struct comparison *self, const char *name, bool inside)
{
    for (size_t i = 0; i < self->dirs.count; i++) {
        autofree char *path = path_join(self->dirs.items[i], name);
        struct stat st;
        if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode) || access(path, X_OK) < 0)
            continue;
        autofree char *real = inside ? realpath(path, NULL) : NULL;
        if (!inside || (real && is_given(self, path) && is_given(self, real)))
            return steal_pointer(&path);
    }
    return NULL;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool differs(struct comparison *self, const char *name)
{
    autofree char *outside = find(self, name, false);
    autofree char *inside = outside ? find(self, name, true) : NULL;
    return self->seeks_missing ? outside && !inside : inside && !is_same_file(inside, outside);
}

/* Its first program stands for the toolchain, since the others usually start that one. */
static const char *find_difference(struct comparison *self, const struct preset *preset)
{
    bool is_likely = self->runs_anything;
    for (size_t i = 0; i < self->words.count; i++) {
        if (!preset_has_program(preset, self->words.items[i]))
            continue;
        if (differs(self, self->words.items[i]))
            return self->words.items[i];
        is_likely = true;
    }
    const char *first = preset->programs.count && !preset->agent ? preset->programs.items[0] : NULL;
    return is_likely && first && differs(self, first) ? first : NULL;
}

static void warn_of(struct comparison *self, const struct preset *preset, const char *name)
{
    autofree char *outside = find(self, name, false), *inside = find(self, name, true);
    if (!outside || self->own.failed)
        return;
    autobuffer struct buffer advice = {0};
    toolchain_advise(self->spec, preset->name, &advice);
    if (inside)
        report("%s is %s in the sandbox, but %s on your PATH: %s", name, inside, outside,
               advice.data ?: "");
    else
        report("the sandbox has no %s; the host has it at %s: %s", name, outside,
               advice.data ?: "");
}

/* Every run gets here for every preset, so the whole file is read only if there may be news. */
static void compare(struct comparison *self, const char *preset_name)
{
    struct error ignored;
    autopreset struct preset *programs = preset_load_programs(preset_name, &ignored);
    if (!programs || !find_difference(self, programs))
        return;
    autopreset struct preset *preset = preset_load(preset_name, &ignored);
    const char *name = preset ? find_difference(self, preset) : NULL;
    if (name)
        warn_of(self, preset, name);
}

/* Whether it is one of the system's own commands, and no package's that is only linked there. */
static bool is_system_command(struct comparison *self, const char *name)
{
    autofree char *path = strchr(name, '/') ? strdup(name) : find(self, name, false);
    autofree char *real = path && *path == '/' ? realpath(path, NULL) : NULL;
    autofree char *dir = real ? path_parent(real) : NULL;
    return !path || (dir && text_has_word("/usr/bin /usr/sbin /bin /sbin", dir));
}

static bool has(const struct launch_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static void read_command(struct comparison *self)
{
    enum {
        WORDS_MAX = 256
    };
    char **argv = self->spec->argv.items;
    if (!argv || !*argv)
        return;
    bool has_script = false;
    for (char **argument = argv; *argument; argument++) {
        has_script |= (*argument)[0] == '-' && (*argument)[1] != '-' && strchr(*argument, 'c');
        autofree char *copy = strdup(*argument);
        for (char *rest = copy, *word; (word = strsep(&rest, SEPARATORS));) {
            /* A path names its program exactly. */
            if (!*word || strchr(word, '/') || self->words.count == WORDS_MAX ||
                has(&self->words, word))
                continue;
            launch_spec_add(&self->own, &self->words, word);
            self->runs_anything |= text_has_word(BUILD_TOOLS, word);
        }
    }
    self->runs_anything |=
        text_has_word(SHELLS, path_name(*argv)) ? !has_script : !is_system_command(self, *argv);
}

/* Returns whether a program on the PATH can lie outside the system's directories. */
static bool read_path(struct comparison *self)
{
    for (size_t i = 0; i < self->spec->env.count; i++)
        if (text_starts_with(self->spec->env.items[i], "PATH="))
            return false;
    bool has_other = false;
    autofree char *dirs = strdup(getenv("PATH") ?: "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        autofree char *normal = *dir == '/' ? path_normalize(dir) : NULL;
        if (!normal)
            continue;
        launch_spec_add(&self->own, &self->dirs, normal);
        has_other |= !preset_path_is_system(normal);
    }
    return has_other;
}

static void compare_all(const struct launch_spec *spec, bool seeks_missing)
{
    AUTO(comparison_free) struct comparison self = {spec, seeks_missing};
    if (!read_path(&self))
        return;
    read_command(&self);
    AUTO(arena_free) struct arena arena = {0};
    struct policy_strings names = preset_names(&arena);
    for (size_t i = 0; i < names.count; i++)
        if (!has(&spec->presets, names.items[i]))
            compare(&self, names.items[i]);
}

void toolchain_warn(const struct launch_spec *spec)
{
    compare_all(spec, false);
}

void toolchain_report_missing(const struct launch_spec *spec)
{
    compare_all(spec, true);
}
