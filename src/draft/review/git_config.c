#include "draft/review/git_config.h"

#include "base/path.h"
#include "draft/review/repository.h"
#include "draft/review/requester.h"
#include "policy/builtin/git_facts.h"

enum {
    NAMED_MAX = 20
};

struct version {
    struct buffer text;
    struct gitconfig config;
};

static void version_free(struct version *version)
{
    gitconfig_free(&version->config);
    buffer_free(&version->text);
}

#define autoversion AUTO(version_free)

static int version_read(const struct side *side, struct version *version, struct error *err)
{
    int result = side->size > GITCONFIG_SIZE_MAX ? -EFBIG : side_read(side, &version->text);
    if (result < 0)
        return error_system(err, result, "it cannot be read");
    return gitconfig_parse(&version->text, &version->config, err);
}

static char *git_dir_of(const struct change *config)
{
    return path_join(config->overlay->manifest.host_dir, config->parent->path);
}

bool config_change_is_known(const struct change *change)
{
    if (!change->parent || strcmp(path_name(change->path), "config") != 0 ||
        change->draft.where != SIDE_TREE || !S_ISREG(change->draft.mode) ||
        !S_ISREG(change->base.mode) || !S_ISREG(change->host.mode))
        return false;
    autofree char *dir = git_dir_of(change);
    return dir && repository_is_at(dir);
}

struct merge_place {
    const struct policy *policy;
    const char *git_dir;
};

static enum git_remote_use remote_use(void *context, const char *name)
{
    const struct merge_place *place = context;
    return git_remote_use_of(place->policy, place->git_dir, name);
}

/* The daemon has checked these paths, and what the host's config says does not bear on them. */
static bool was_checked(void *context UNUSED, const char *path UNUSED)
{
    return true;
}

int config_change_merge(struct change *change, const struct policy *policy, struct error *err)
{
    autoversion struct version base = {0}, host = {0}, draft = {0}, merged = {0};
    autofree char *git_dir = git_dir_of(change);
    if (!git_dir)
        return -ENOMEM;
    struct merge_place context = {policy, git_dir};
    const struct gitconfig_place place = {
        .is_module = strstr(git_dir, "/modules/") != NULL,
        .remote_use = remote_use,
        .is_read_only = was_checked,
        .is_own_worktree = was_checked,
        .context = &context,
    };
    int result = version_read(&change->base, &base, err) ?: version_read(&change->host, &host, err)
                     ?: version_read(&change->draft, &draft, err);
    result = result ?: gitconfig_merge(&base.config, &host.config, &draft.config, &merged.text, err)
                 ?: gitconfig_parse(&merged.text, &merged.config, err)
                 ?: gitconfig_check(&host.config, &merged.config, &place, err);
    if (result < 0)
        return result == -ENOMEM ? result : -EEXIST;
    free(change->result.data);
    change->result = change->host;
    change->result.where = SIDE_MEMORY;
    change->result.size = merged.text.length;
    change->conflict = NULL;
    change->is_merged = change->acts = true;
    return (change->result.data = buffer_steal(&merged.text)) ? 0 : -ENOMEM;
}

struct left_settings {
    const struct gitconfig *host, *draft;
    struct buffer names;
    size_t count;
};

static int name_setting(void *context, const struct gitconfig_change *change)
{
    struct left_settings *left = context;
    if (gitconfig_agree(left->host, left->draft, change->name) || ++left->count > NAMED_MAX)
        return 0;
    buffer_puts(&left->names, left->count > 1 ? ", " : "");
    gitconfig_entry_put_name(&left->names, change->name);
    if (change->after.count == 0)
        buffer_puts(&left->names, " (removed)");
    for (size_t i = 0; i < change->after.count && i < NAMED_MAX; i++)
        buffer_printf(&left->names, "%c%.200s", i ? ' ' : '=', change->after.items[i]->value ?: "");
    return 0;
}

static void report_config(const struct change *change)
{
    autoversion struct version base = {0}, host = {0}, draft = {0};
    autofree char *dir = git_dir_of(change);
    struct error err;
    if (version_read(&change->base, &base, &err) < 0 ||
        version_read(&change->host, &host, &err) < 0 ||
        version_read(&change->draft, &draft, &err) < 0) {
        report("left out: the settings in %s/config: %s", dir ?: ".git", err.message);
        return;
    }
    struct left_settings left = {&host.config, &draft.config};
    gitconfig_compare(&base.config, &draft.config, name_setting, &left);
    if (left.count > NAMED_MAX)
        buffer_printf(&left.names, " and %zu more", left.count - NAMED_MAX);
    autofree char *shown = dir ? requester_path(dir) : NULL;
    if (left.count)
        requester_note(
            "left out, as settings in %s/config (set those that you want with git config): %s",
            shown ?: ".git", left.names.data ?: "");
    buffer_free(&left.names);
}

void config_changes_report(const struct review *review)
{
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (change->fate == FATE_GIT && !change->is_withheld && config_change_is_known(change))
                report_config(change);
        }
    }
}
