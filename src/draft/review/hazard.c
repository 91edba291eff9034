/* Pointing out changes that can run code on the host. */
#include <fnmatch.h>
#include <string.h>

#include "draft/review/review.h"

/* A pattern matches the end of a path, from a slash on. Its * matches slashes too. */
static const struct {
    const char *how;
    const char *patterns;
} kinds[] = {
    {"git hook or setting",
     "@(.gitattributes|.gitmodules|.gitconfig|.lfsconfig|.husky/*|.githooks/*|HEAD|"
     ".pre-commit-config.y?(a)ml|?(.)lefthook*.y?(a)ml)"},
    {"run by CI",
     "@(.github/workflows/*|.github/actions/*|.gitlab-ci.yml|.circleci/*|.ci/*|.travis.yml|"
     ".buildkite/*|.woodpecker*|.drone.yml|Jenkinsfile|azure-pipelines.yml)"},
    {"run by editors or agents",
     "@(.vscode/*|.idea/*|.zed/*|.devcontainer*|.dir-locals.el|.exrc|.vimrc|.nvim.lua|.claude/*|"
     ".cursor/*|.codex/*|.gemini/*|.mcp.json|.agents/*|.opencode/*|opencode.json?(c)|"
     ".aider*.yml|.claude|.codex|.gemini|.agents|.opencode|.gdbinit|.lldbinit)"},
    {"run by shells",
     "@(.envrc|.bashrc|.bash_profile|.profile|.zshrc|.zshenv|?(.)mise.toml|.tool-versions|"
     "bin/activate*)"},
    {"run by package managers",
     "@(package.json|package-lock.json|yarn.lock|pnpm-lock.yaml|.npmrc|.yarnrc*|.yarn/*|"
     ".pnpmfile.cjs|node_modules/*|setup.py|setup.cfg|pyproject.toml|requirements*.txt|Pipfile|"
     "*.pth|sitecustomize.py|Gemfile|*.gemspec|composer.json|Cargo.toml|.cargo/*|go.mod|*.nix)"},
    {"run by builds or tests",
     "@(?(GNU)Makefile*|*.mk|*.am|configure?(.ac)|*.m4|CMakeLists.txt|*.cmake|meson.build|"
     "*.ninja|build.rs|build.zig|*.gradle?(.kts)|gradle/*|pom.xml|.mvn/*|*.csproj|BUILD?(.bazel)|"
     "*.bzl|.bazelrc|justfile|Taskfile.y?(a)ml|Rakefile|Dockerfile*|Containerfile|"
     "?(docker-)compose*.y?(a)ml|Vagrantfile|conftest.py|tox.ini|noxfile.py|"
     "*.config.@(js|cjs|mjs|ts)|.*rc.@(js|cjs)|debian/rules)"},
    {"shell script", "*.@(sh|bash|zsh|fish)"},
};

static bool ends_in(const char *path, const char *patterns)
{
    for (const char *tail = path; tail; tail = strchr(tail, '/')) {
        tail += *tail == '/';
        if (fnmatch(patterns, tail, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

bool hazard_gives_away(const struct change *change)
{
    const struct side *owner = change_owner(change);
    if (!change->acts || !side_exists(&change->result) || owner != &change->draft ||
        (side_is_dir(&change->host) && side_is_dir(&change->result)))
        return false;
    const struct change *source = change_source(change), *dir = change->parent;
    while (dir->parent && !side_is_dir(&dir->host))
        dir = dir->parent;
    const struct side *old = source && side_exists(&source->host) ? &source->host : &dir->host;
    return (owner->uid != geteuid() && owner->uid != dir->host.uid && owner->uid != old->uid) ||
           (owner->gid != getegid() && owner->gid != dir->host.gid && owner->gid != old->gid);
}

/* By its text alone. A ".." after a name may undo another symlink, and so lead anywhere. */
static bool may_leave(const struct change *change, const struct side *link)
{
    autobuffer struct buffer target = {0};
    if (side_read(link, &target) < 0 || *target.data == '/')
        return true;
    const struct change *dir = change->parent;
    for (char *rest = target.data, *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0 && !(dir = dir ? dir->parent : NULL))
            return true;
        if (strcasecmp(name, ".git") == 0)
            return true;
        if (*name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            dir = NULL;
    }
    return false;
}

const char *hazard_of(const struct change *change, const struct side *side)
{
    if (S_ISLNK(side->mode) && may_leave(change, side))
        return "symlink that may lead out of the source or into .git";
    for (size_t i = 0; side_is_blob(side) && i < ARRAY_SIZE(kinds); i++) {
        if (ends_in(change->path, kinds[i].patterns))
            return kinds[i].how;
    }
    if (S_ISREG(side->mode) && (side->mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return "executable";
    bool opens_up = !S_ISLNK(side->mode) && (side->mode & ~change->host.mode & S_IWOTH);
    if (opens_up)
        return "writable by every user";
    return hazard_gives_away(change) ? "given to another user or group" : NULL;
}
