/* What an agent needs of the host: its program, its settings' places, and toolchains. */
#include <fnmatch.h>
#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/program.h"
#include "cli/agent/agent.h"

enum {
    MARKER_DEPTH = 2,
    MARKER_DIRS_MAX = 200,
};

/* All that a repository can choose. */
static const struct {
    const char *preset, *markers;
} toolchains[] = {
    {"node", "package.json .nvmrc"},
    {"python", "pyproject.toml setup.py setup.cfg requirements.txt Pipfile environment.yml"},
    {"rust", "Cargo.toml"},
    {"go", "go.mod go.work"},
    {"java", "pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts"},
    {"browser", "playwright.config.js playwright.config.mjs playwright.config.ts"},
};

static const char *normalized(struct agent *self, const char *dir, const char *rest)
{
    const char *joined = loader_format(&self->loader, "%s/%s", dir, rest);
    return arena_take(&self->loader.arena, path_normalize(joined)) ?: "/";
}

static const char *in_home(struct agent *self, const char *path)
{
    return normalized(self, policy_home(), path + 1);
}

const char *agent_host_path(struct agent *self, const char *path)
{
    for (size_t i = 0; i < self->how->moves.count; i++) {
        const struct agent_move *move = &self->how->moves.items[i];
        const char *below = path_below(path + 1, move->path + 1), *rest;
        const char *start = below ? preset_path_start(move->to, &rest) : NULL;
        if (start)
            return normalized(self, normalized(self, start, rest), below);
    }
    return in_home(self, path);
}

const char *agent_session_path(struct agent *self, const char *path)
{
    return path_below(agent_host_path(self, path), in_home(self, "~")) ?: path + 2;
}

void agent_pass_moves(struct agent *self, struct launch_spec *spec)
{
    for (size_t i = 0; i < self->how->moves.count; i++) {
        const struct agent_move *move = &self->how->moves.items[i];
        const char *rest, *start = preset_path_start(move->to, &rest);
        if (start && path_below(normalized(self, start, ""), in_home(self, "~")))
            launch_spec_add(spec, &spec->pass, move->variable);
    }
}

static bool may_be_written(struct agent *self, const char *real)
{
    const struct policy *policy = &self->loader.data->public;
    for (size_t i = 0; i < policy->mount_count + policy->extra_count; i++) {
        const struct policy_mount *mount =
            i < policy->mount_count ? &policy->mounts[i] : &policy->extras[i - policy->mount_count];
        if (mount->source && mount->access == ACCESS_WRITE && path_below(real, mount->source))
            return true;
    }
    size_t cursor = 0;
    for (const char *given; (given = arguments_next(self->args, "write", &cursor));) {
        autofree char *written = realpath(given, NULL);
        if (written && path_below(real, written))
            return true;
    }
    return path_below(real, self->workspace->root);
}

const char *agent_trust(struct agent *self, const char *host_path, mode_t *type)
{
    struct resolution resolved;
    loader_resolve(&self->loader, host_path, false, &resolved);
    *type = resolved.type;
    for (size_t i = 0; i < resolved.link_count; i++)
        if (may_be_written(self, resolved.links[i]))
            return NULL;
    return may_be_written(self, resolved.end) ? NULL : resolved.end;
}

/* The program that `pattern` matches below `dir`. Of several versions, it takes the newest. */
static const char *find_below(struct agent *self, const char *dir, const char *pattern)
{
    size_t length = strcspn(pattern, "/");
    const char *name = loader_format(&self->loader, "%.*s", (int)length, pattern), *best = NULL;
    autodir struct dir listing = dir_open(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &listing) {
        if (fnmatch(name, entry->d_name, FNM_PERIOD) != 0)
            continue;
        const char *path = normalized(self, dir, entry->d_name);
        if (pattern[length])
            path = find_below(self, path, pattern + length + 1);
        if (path && access(path, X_OK) == 0 && (!best || strverscmp(path, best) > 0))
            best = path;
    }
    return best;
}

int agent_find_program(struct agent *self, struct error *err)
{
    const char *name = self->preset->programs.items[0];
    autofree char *on_path = program_find_on_path(name);
    if (on_path) {
        self->program = loader_format(&self->loader, "%s", on_path);
        return 0;
    }
    for (size_t i = 0; i < self->how->places.count && !self->program; i++)
        self->program =
            find_below(self, policy_home(),
                       loader_format(&self->loader, "%s/%s", self->how->places.items[i] + 2, name));
    if (!self->program)
        return error_set(err, ENOENT,
                         "%s is not on your PATH; install it outside the sandbox first", name);
    const char *path = loader_format(&self->loader, "%s:%s", getenv("PATH") ?: "/usr/bin:/bin",
                                     loader_parent(&self->loader, self->program));
    return setenv("PATH", path, 1) < 0 ? error_system(err, errno, "cannot set the PATH") : 0;
}

static void add_preset(struct agent *self, const char *name)
{
    if (!policy_strings_have(self->presets, name))
        policy_strings_append(&self->loader.arena, &self->presets,
                              (struct policy_strings){&name, 1});
}

/* Takes over `fd`. Only names count, and no symlink is followed. */
static void find_markers(struct agent *self, int fd, int depth, int *dirs_left)
{
    autodir struct dir dir = dir_adopt(fd);
    EACH_DIR_ENTRY (entry, &dir) {
        const char *name = entry->d_name;
        for (size_t i = 0; depth == 0 && i < ARRAY_SIZE(toolchains); i++)
            if (text_has_word(toolchains[i].markers, name))
                add_preset(self, toolchains[i].preset);
        if (depth == 0 || *dirs_left == 0 || *name == '.' ||
            text_has_word("node_modules vendor third_party", name))
            continue;
        int below = openat(dir.fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (below >= 0) {
            --*dirs_left;
            find_markers(self, below, depth - 1, dirs_left);
        }
    }
}

static void add_toolchains(struct agent *self, const char *dir, int deepest)
{
    for (int depth = 0; depth <= deepest; depth++) {
        int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), dirs_left = MARKER_DIRS_MAX;
        if (fd >= 0)
            find_markers(self, fd, depth, &dirs_left);
    }
}

int agent_choose_presets(struct agent *self, struct error *err)
{
    const struct policy *policy = &self->loader.data->public;
    const char *name = self->preset->name;
    if (!policy->builtin && !policy_strings_have(policy->presets, name))
        return error_set(err, EACCES,
                         "sbxfs agent cannot widen a policy file; add %s to `extends` in %s, with "
                         "the toolchains that it needs",
                         name, policy->origin);
    if (policy->builtin) {
        add_preset(self, name);
        for (size_t i = 0; i < self->how->with.count; i++)
            add_preset(self, self->how->with.items[i]);
        add_toolchains(self, policy->origin, MARKER_DEPTH);
        add_toolchains(self, ".", 0);
    }
    add_preset(self, "secrets");
    if (self->is_direct)
        add_preset(self, "agent-settings");
    return 0;
}
