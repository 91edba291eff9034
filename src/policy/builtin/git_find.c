/* From a worktree to its git directories. */
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "git/format.h"
#include "policy/builtin/git.h"

enum {
    POINTER_SIZE_MAX = 8192
};

const char *git_read_pointer(struct survey *survey, const char *dir, const char *name,
                             const char *prefix)
{
    autobuffer struct buffer text = {0};
    size_t skip = strlen(prefix);
    /* Without a prefix any file would pass, and a link could have its content taken for a path. */
    autoclose int fd =
        (skip ? survey_open : survey_open_real)(survey, survey_join(survey, dir, name));
    if (fd < 0 || file_read_all(fd, POINTER_SIZE_MAX, &text) < 0)
        return NULL;
    while (text.length && strchr("\r\n", text.data[text.length - 1]))
        buffer_truncate(&text, text.length - 1);
    if (text.length <= skip || strncmp(text.data, prefix, skip) != 0)
        return NULL;
    return survey_join(survey, dir, text.data + skip);
}

/* The worktree that a git directory says is its own. Git follows no include for this. */
struct claim {
    struct survey *survey;
    const char *worktree;
};

static void take_claim(void *context, const char *section, const char *key, const char *value)
{
    struct claim *claim = context;
    if (*value && strcmp(section, "core") == 0 && strcmp(key, "worktree") == 0)
        claim->worktree = survey_format(claim->survey, "%s", value);
}

static void read_claim(struct claim *claim, const char *dir, const char *name)
{
    struct survey *survey = claim->survey;
    autobuffer struct buffer text = {0};
    if (survey_read(survey, survey_join(survey, dir, name), GIT_CONFIG_SIZE_MAX, &text) == 0)
        survey->arena.failed |= git_config_each(text.data, text.length, take_claim, claim) < 0;
}

static bool is_same_place(struct survey *survey, const char *path, const char *real)
{
    return path && strcmp(survey_real_path(survey, path), real) == 0;
}

static bool is_confirmed(struct survey *survey, const struct repository *repository)
{
    const char *dir = repository->dir, *common = repository->common;
    if (path_below(dir, repository->worktree) && path_below(common, repository->worktree))
        return true;
    if (!survey_type(survey, survey_join(survey, common, "objects")) ||
        !survey_type(survey, survey_join(survey, common, "HEAD")))
        return false;
    if (strcmp(dir, common) != 0) {
        const char *back = git_read_pointer(survey, dir, "gitdir", "");
        return strcmp(survey_parent(survey, dir), survey_join(survey, common, "worktrees")) == 0 &&
               back && is_same_place(survey, survey_parent(survey, back), repository->worktree);
    }
    struct claim claim = {survey};
    read_claim(&claim, dir, "config");
    read_claim(&claim, dir, "config.worktree");
    return claim.worktree &&
           is_same_place(survey, survey_join(survey, dir, claim.worktree), repository->worktree);
}

const char *git_common_dir(struct survey *survey, const char *dir)
{
    const char *common = git_read_pointer(survey, dir, "commondir", "");
    return common ? survey_real_path(survey, common) : dir;
}

bool git_find(struct survey *survey, const char *worktree, struct repository *out)
{
    struct route route;
    survey_resolve(survey, survey_join(survey, worktree, ".git"), false, &route);
    const char *named =
        route.type == S_IFREG ? git_read_pointer(survey, worktree, ".git", "gitdir: ") : NULL;
    if (named)
        survey_resolve(survey, named, false, &route);
    if (route.type != S_IFDIR)
        return false;
    *out = (struct repository){worktree, route.end, git_common_dir(survey, route.end)};
    out->confirmed = is_confirmed(survey, out);
    return true;
}
