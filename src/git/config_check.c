#include "git/config_check.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define BOOLEAN "true false yes no on off 1 0"

enum {
    SEARCHES_MAX = 200 /* through a whole file, in one check */
};

struct config_check {
    const struct gitconfig *before, *after;
    const struct gitconfig_place *place;
    bool is_cloning; /* git sets core.worktree last */
    unsigned searches;
    struct error *err;
};

static bool is(const char *text, const char *word)
{
    return text && strcmp(text, word) == 0;
}

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

const char *gitconfig_entry_remote(const struct gitconfig_entry *entry, enum git_remote_use *use)
{
    bool is_remote = is(entry->section, "remote");
    bool is_url = is_remote && entry->subsection && is(entry->key, "url") && entry->value;
    *use = is_url && *entry->value ? GIT_REMOTE_DEFINED : GIT_REMOTE_NAMED;
    if (is_remote && entry->subsection)
        return text_has_word("url pushurl vcs", entry->key) ? entry->subsection : NULL;
    if (is(entry->section, "remotes"))
        return entry->key;
    bool refers =
        is_remote ? is(entry->key, "pushdefault")
                  : is(entry->section, "branch") && text_has_word("remote pushremote", entry->key);
    return refers ? entry->value : NULL;
}

/* In any letter case, since the refs of two such remotes may be the same files. */
static bool is_taken(struct config_check *check, const char *name)
{
    const struct gitconfig *config = check->place->host ?: check->before;
    if (++check->searches > SEARCHES_MAX)
        return true;
    for (size_t i = 0; i < config->count; i++) {
        const struct gitconfig_entry *entry = &config->entries[i];
        enum git_remote_use use;
        const char *used = is(entry->section, "remote") && entry->subsection
                               ? entry->subsection
                               : gitconfig_entry_remote(entry, &use);
        if (used && strcasecmp(used, name) == 0)
            return true;
    }
    return check->place->remote_use(check->place->context, name) != GIT_REMOTE_UNUSED;
}

/* Whether it is about a remote or submodule that only a draft has. */
static bool is_drafts_own(struct config_check *check, const struct gitconfig_entry *entry)
{
    const struct gitconfig *host = check->place->host;
    if (!host || !entry->subsection)
        return false;
    return is(entry->section, "remote")
               ? !is_taken(check, entry->subsection)
               : !gitconfig_get(host, entry->section, entry->subsection, "url");
}

/* Git takes a name that is no remote for the path of a repository, and would run its hooks. */
static bool is_remote(const struct config_check *check, const char *name)
{
    const char *url = gitconfig_get(check->after, "remote", name, "url");
    return url ? *url : check->place->remote_use(check->place->context, name) == GIT_REMOTE_DEFINED;
}

static bool is_ref_part(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\x7f~^:?*[\\", *at))
            return false;
    return *text && !strstr(text, "..");
}

/*
 * The host's ssh puts a host's and a user's name into shell commands, and `insteadOf` can turn the
 * start of an address into a directory.
 */
static bool is_plain_address(const char *text)
{
    return is_made_of(text, ALPHANUMERIC "._-~/:@+") && strchr(ALPHANUMERIC, *text) &&
           !strstr(text, "..") && !strstr(text, "::") && !strstr(text, "@-");
}

static bool is_network_url(const char *url, const char *schemes)
{
    const char *rest = strstr(url, "://");
    if (!rest) /* [USER@]HOST:PATH */
        return is_plain_address(url) && url[strcspn(url, ":/")] == ':' && !strstr(url, ":-");
    autofree char *scheme = strndup(url, (size_t)(rest - url));
    /* Git decodes an address for ssh. A web address needs no more than its spaces. */
    autofree char *address = strdup(rest + strlen("://"));
    if (!scheme || !address || !is_made_of(scheme, ALPHANUMERIC))
        return false;
    for (char *at = strchr(address, '/'); at && *scheme == 'h' && (at = strstr(at, "%20"));)
        *at = '_';
    return text_has_word(schemes, scheme) && is_plain_address(address);
}

/* Each of these returns what is wrong with the new `entry`, or NULL. */

static const char *check_remote_name(struct config_check *check,
                                     const struct gitconfig_entry *entry)
{
    return is(entry->value, ".") || is_remote(check, entry->value) ? NULL : "it names no remote";
}

static const char *check_ref(struct config_check *check UNUSED, const struct gitconfig_entry *entry)
{
    return text_starts_with(entry->value, "refs/") && is_ref_part(entry->value) ? NULL
                                                                                : "it names no ref";
}

static const char *check_module_url(struct config_check *check, const struct gitconfig_entry *entry)
{
    const char *url = entry->value;
    const char *path = text_starts_with(url, "file://") ? url + strlen("file://") : url;
    if (*path != '/')
        return is_network_url(url, "https ssh http git") ? NULL : "it is not a plain address";
    autofree char *normal = path_normalize(path);
    return normal && !strstr(path, "..") && !strpbrk(path, "%\1\n") &&
                   check->place->is_read_only(check->place->context, normal)
               ? NULL
               : "a repository on this machine has to be one that --read shows";
}

static const char *check_remote_url(struct config_check *check, const struct gitconfig_entry *entry)
{
    const char *name = entry->subsection;
    if (!is_made_of(name, ALPHANUMERIC "._-") || !strchr(ALPHANUMERIC, *name) || strstr(name, ".."))
        return "the name of a new remote may have only letters, digits and . _ -";
    /* The owner's settings often refer to "origin" in every repository. */
    bool is_first = check->is_cloning && ++check->searches <= SEARCHES_MAX;
    for (size_t i = 0; is_first && i < check->before->count; i++)
        is_first = !is(check->before->entries[i].section, "remote");
    if (is_first || (check->place->is_module && is_drafts_own(check, entry)))
        return check_module_url(check, entry);
    if (is_taken(check, name))
        return "git's settings already use that name for a remote";
    return is_network_url(entry->value, "https ssh") ? NULL
                                                     : "it is not a plain https or ssh address";
}

static const char *check_of_remote(struct config_check *check, const struct gitconfig_entry *entry)
{
    return is_remote(check, entry->subsection) ? NULL : "there is no such remote";
}

/* Only [+]refs/heads/BRANCH:refs/remotes/REMOTE/BRANCH, so that no ref stands for another. */
static const char *check_refspec(struct config_check *check, const struct gitconfig_entry *entry)
{
    const char *spec = entry->value + (*entry->value == '+');
    if (text_starts_with(spec, "refs/heads/")) {
        const char *start = spec + strlen("refs/heads/");
        autofree char *branch = strndup(start, strcspn(start, ":"));
        autofree char *own = branch ? text_format("refs/heads/%s:refs/remotes/%s/%s", branch,
                                                  entry->subsection, branch)
                                    : NULL;
        if (own && is(spec, own) && (is(branch, "*") || is_ref_part(branch)))
            return check_of_remote(check, entry);
    }
    return "it does not fetch a branch to the same name under that remote";
}

static const char *check_worktree(struct config_check *check, const struct gitconfig_entry *entry)
{
    return check->place->is_own_worktree(check->place->context, entry->value)
               ? NULL
               : "it does not lead to the submodule's own directory";
}

enum permission {
    MAY_CHANGE,
    MAY_SWITCH, /* to one value, as `git remote remove` leaves a key that has two */
    MAY_APPEND, /* its old values stay */
    MAY_SET,    /* once, to one value */
    MAY_CLONE,  /* to one value, in a submodule that is being cloned */
    MAY_MOVE,   /* it can only be removed, or get a value that another branch has */
};

/* Every key that a session may change. The first row that matches decides. */
static const struct allowed_key {
    const char *section;
    bool has_subsection;
    const char *key; /* NULL for any */
    enum permission permission;
    const char *words; /* its values, or NULL for any */
    const char *(*check)(struct config_check *check, const struct gitconfig_entry *entry);
} allowed_keys[] = {
    {"branch", true, "remote", MAY_SWITCH, NULL, check_remote_name},
    {"branch", true, "pushremote", MAY_SWITCH, NULL, check_remote_name},
    {"branch", true, "merge", MAY_CHANGE, NULL, check_ref},
    {"branch", true, "rebase", MAY_CHANGE, BOOLEAN " merges"},
    {"branch", true, "description", MAY_CHANGE},
    {"branch", true, NULL, MAY_MOVE},
    {"remote", true, "url", MAY_SET, NULL, check_remote_url},
    {"remote", true, "fetch", MAY_APPEND, NULL, check_refspec},
    {"remote", true, "tagopt", MAY_SET, "--no-tags", check_of_remote},
    {"submodule", true, "url", MAY_SET, NULL, check_module_url},
    {"submodule", true, "active", MAY_CHANGE, BOOLEAN},
    {"submodule", true, "update", MAY_SET, "checkout rebase merge none"},
    {"lfs", false, "repositoryformatversion", MAY_SET, "0"},
    {"core", false, "repositoryformatversion", MAY_CLONE, "0 1"},
    {"core", false, "bare", MAY_CLONE, "false"},
    {"core", false, "filemode", MAY_CLONE, BOOLEAN},
    {"core", false, "symlinks", MAY_CLONE, BOOLEAN},
    {"core", false, "ignorecase", MAY_CLONE, BOOLEAN},
    {"core", false, "logallrefupdates", MAY_CLONE, BOOLEAN},
    {"core", false, "worktree", MAY_CLONE, NULL, check_worktree},
    {"extensions", false, "objectformat", MAY_CLONE, "sha1 sha256"},
    {"extensions", false, "refstorage", MAY_CLONE, "files reftable"},
};

static const struct allowed_key *find_allowed(const struct config_check *check,
                                              const struct gitconfig_entry *entry)
{
    for (const struct allowed_key *row = allowed_keys;
         row < allowed_keys + ARRAY_SIZE(allowed_keys); row++)
        if (is(entry->section, row->section) && row->has_subsection == !!entry->subsection &&
            (!row->key || is(entry->key, row->key)))
            return row->permission != MAY_CLONE || check->is_cloning ? row : NULL;
    return NULL;
}

/* Renaming or copying a branch takes all its keys along. So does renaming a draft's remote. */
static bool is_moved(struct config_check *check, const struct gitconfig_entry *entry)
{
    if (!is(entry->section, "branch") && !(is(entry->key, "fetch") && is_drafts_own(check, entry)))
        return false;
    /* Any other name that is no remote's would be a path, perhaps to the session's own files. */
    if (text_has_word("remote pushremote", entry->key) &&
        !(entry->value && is_network_url(entry->value, "https ssh http git")))
        return false;
    check->searches++;
    for (size_t i = 0; check->searches <= SEARCHES_MAX && i < check->before->count; i++) {
        struct gitconfig_entry other = check->before->entries[i];
        bool has_subsection = other.subsection != NULL;
        other.subsection = entry->subsection;
        other.includes = entry->includes;
        if (has_subsection && gitconfig_entry_same(&other, entry))
            return true;
    }
    return false;
}

static const char *check_value(struct config_check *check, const struct allowed_key *row,
                               const struct gitconfig_entry *entry)
{
    if (row->permission == MAY_MOVE)
        return "it is not among the keys that a session may change";
    if (!entry->value || (row->words && (!is_made_of(entry->value, ALPHANUMERIC "-") ||
                                         !text_has_word(row->words, entry->value))))
        return "that value is not among those that a session may set";
    return row->check ? row->check(check, entry) : NULL;
}

static const char *find_problem(struct config_check *check, const struct gitconfig_change *change)
{
    const struct allowed_key *row = find_allowed(check, change->name);
    if (!row)
        return "it is not among the keys that a session may change";
    bool is_single =
        row->permission == MAY_SWITCH || row->permission == MAY_SET || row->permission == MAY_CLONE;
    if (is_single && change->after.count > 1)
        return "a session may give it only one value";
    if ((row->permission == MAY_SET || row->permission == MAY_APPEND) &&
        change->kept < change->before.count && !is_drafts_own(check, change->name))
        return "a session may add it, but neither change nor remove it";
    for (size_t i = change->kept; i < change->after.count; i++) {
        const char *problem = check_value(check, row, change->after.items[i]);
        if (problem && !is_moved(check, change->after.items[i]))
            return problem;
    }
    return NULL;
}

static int refuse(const struct config_check *check, const struct gitconfig_entry *entry,
                  const char *why)
{
    autobuffer struct buffer name = {0};
    gitconfig_entry_put_name(&name, entry);
    return error_set(check->err, EACCES, "git's setting %.200s: %s", name.data ?: "",
                     check->searches > SEARCHES_MAX ? "too many settings change at once" : why);
}

static int check_change(void *context, const struct gitconfig_change *change)
{
    const char *problem = find_problem(context, change);
    return problem ? refuse(context, change->name, problem) : 0;
}

/* The order of two keys can count, as that of two `insteadOf` does. */
static int check_order(const struct config_check *check)
{
    const struct gitconfig *before = check->before, *after = check->after;
    for (size_t old = 0, new = 0;; old++, new ++) {
        while (old < before->count && find_allowed(check, &before->entries[old]))
            old++;
        while (new < after->count && find_allowed(check, &after->entries[new]))
            new ++;
        if (old == before->count || new == after->count)
            return 0;
        if (!gitconfig_entry_same(&before->entries[old], &after->entries[new]))
            return refuse(check, &after->entries[new], "a session may not move it");
    }
}

/* When the host's git edits the file, it could make a setting out of a part of such a line. */
static int check_odd_lines(const struct config_check *check)
{
    const struct gitconfig_span *old = (const void *)check->before->odd_lines.data;
    const struct gitconfig_span *new = (const void *)check->after->odd_lines.data;
    size_t old_count = check->before->odd_lines.length / sizeof *old, at = 0;
    for (size_t i = 0; i < check->after->odd_lines.length / sizeof *new; i++, at++) {
        while (at < old_count && (old[at].length != new[i].length ||
                                  memcmp(old[at].start, new[i].start, new[i].length) != 0))
            at++;
        if (at >= old_count)
            return error_set(check->err, EACCES,
                             "a session may add only short, plain lines to git's config, and not "
                             "`%.*s`",
                             new[i].length > 80 ? 80 : (int)new[i].length, new[i].start);
    }
    return 0;
}

static bool is_overridden(const void *context, const struct gitconfig_entry *entry)
{
    const struct config_check *check = context;
    const struct allowed_key *row = find_allowed(check, entry);
    if (!row || row->permission != MAY_SWITCH)
        return false;
    struct gitconfig_values values = gitconfig_find(check->after, entry);
    return entry != values.items[values.count - 1];
}

int gitconfig_drop_overridden(const struct gitconfig *config, struct buffer *out)
{
    return gitconfig_filter(config, is_overridden, &(struct config_check){.after = config}, out);
}

int gitconfig_check(const struct gitconfig *before, const struct gitconfig *after,
                    const struct gitconfig_place *place, struct error *err)
{
    struct config_check check = {before, after, place, .err = err};
    check.is_cloning = place->is_module && !gitconfig_get(before, "core", NULL, "worktree");
    return gitconfig_compare(before, after, check_change, &check) ?: check_order(&check)
               ?: check_odd_lines(&check);
}
