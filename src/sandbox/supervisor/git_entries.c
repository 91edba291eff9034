/* What each of the host's git settings becomes in a sandbox. */
#include <string.h>

#include "base/path.h"
#include "sandbox/supervisor/git_internal.h"

#define OPTIONAL ":(optional)"

static void put_as(const struct config_file *file, const struct git_entry *entry, const char *value)
{
    git_put(file->out, entry->section, entry->subsection, entry->key, value);
}

/* A session that once had --write for a folder of settings may have left a symlink there. */
static bool is_key_store(const char *path)
{
    static const char *const parts[] = {"/.ssh/",  "/.aws/",      "/.gnupg/", "/.env",
                                        "/.netrc", "credentials", "/proc/"};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (strstr(path, parts[i]))
            return true;
    return false;
}

static int copy_file(const struct config_file *file, const struct host_file *found,
                     struct copy_path *copy)
{
    autobuffer struct buffer text = {0};
    int result = file->is_writable         ? -EXDEV
                 : found->has_project_link ? -ELOOP
                 : is_key_store(found->real)
                     ? -EPERM
                     : host_file_read(file->all->box, found, FILE_SIZE_MAX, &text);
    if (result == 0 && text.length && memmem(text.data, text.length, "PRIVATE KEY-----", 16))
        return -EPERM;
    return result ?: git_add_copy(file->all, &text, copy);
}

/* A file in a source is not copied: git reads it there, under the policy. */
bool git_take_path(const struct config_file *file, const struct git_entry *entry,
                   enum git_treatment treatment)
{
    const struct sandbox *box = file->all->box;
    const char *prefix = text_starts_with(entry->value, OPTIONAL) ? OPTIONAL : "";
    autofree char *path = host_file_expand(entry->value + strlen(prefix));
    autohostfile struct host_file found = {0};
    struct copy_path copy;
    int result = !path ? -ENOMEM : *path == '/' ? host_file_find(box, path, &found) : 0;
    const char *inside = found.inside;
    if (result == 0 && !inside && (*path != '/' || host_file_is_shown(box, path)))
        inside = path;
    if (!inside && treatment == GIT_HOOKS) {
        /* The setting stays, since it also keeps git from running the repository's hooks. */
        autofree char *advice = result == 0 ? host_file_advice(box, path) : NULL;
        if (advice && !path_below(found.real, "/dev"))
            NOTE(file->all->box, on_commit,
                 "git in the sandbox ran none of your hooks in %s (core.hooksPath); %s", path,
                 advice);
        inside = path;
    } else if (!inside && result == 0 && treatment != GIT_TEMPLATES) {
        inside = (result = copy_file(file, &found, &copy)) == 0 ? copy.text : NULL;
    }
    if (!inside && path && result < 0 && !is_absent(result))
        git_note_unusable(file, path, result);
    autofree char *value = inside ? text_format("%s%s", prefix, inside) : NULL;
    if (value)
        put_as(file, entry, value);
    return value;
}

static void take_list(const struct config_file *file, const struct git_entry *entry)
{
    bool is_ignore = strcmp(entry->key, "excludesfile") == 0;
    *(is_ignore ? &file->all->has_ignore : &file->all->has_attributes) |= !file->is_conditional;
    if (!git_take_path(file, entry, GIT_LIST))
        put_as(file, entry, "/dev/null");
}

/* Returns whether the sandbox can run the command. If not, `effect` says what that means. */
static bool check_command(const struct config_file *file, const struct git_entry *entry,
                          const char *effect)
{
    const char *name = entry->subsection ?: "";
    if (git_holds_credential(entry)) {
        NOTE(file->all->box, on_commit, "git's %s %s %s, as its command seems to hold a credential",
             entry->section, name, effect);
        return false;
    }
    autofree char *missing = host_file_missing_program(file->all->box, entry->value);
    autofree char *advice = missing ? host_file_advice(file->all->box, missing) : NULL;
    if (advice)
        NOTE(file->all->box, on_commit, "git's %s %s %s, which lacks its program; %s",
             entry->section, name, effect, advice);
    /* What a session writes must not tell it which files the host has. */
    return !missing || file->is_writable;
}

/*
 * Unless a filter is required, git stores the raw content when it fails. Here it can fail for want
 * of anything that the sandbox lacks, which its command line need not show.
 */
static void take_filter(const struct config_file *file, const struct git_entry *entry)
{
    struct translation *all = file->all;
    const char *name = entry->subsection ?: "";
    bool works = check_command(file, entry, "fails in the sandbox");
    put_as(file, entry, git_holds_credential(entry) ? "false" : entry->value);
    if (strcmp(entry->key, "smudge") == 0) {
        buffer_printf(&all->smudging, "%s\n", name);
    } else if (*entry->value && !(works && file->is_system)) {
        buffer_printf(&all->required, "%s\n", name);
        git_put(file->out, "filter", name, "required", "true");
        /* A required filter needs both directions. */
        if (!text_has_word(all->smudging.data ?: "", name))
            git_put(file->out, "filter", name, "smudge", "cat");
    }
}

/* Whether a setting that needs no change is of any use in the sandbox. */
static bool is_wanted(const struct config_file *file, const struct git_entry *entry,
                      enum git_treatment treatment)
{
    const struct sandbox *box = file->all->box;
    if (entry->subsection && strcmp(entry->section, "filter") == 0 &&
        strcmp(entry->key, "required") == 0)
        return !text_has_word(file->all->required.data ?: "", entry->subsection);
    if (file->is_system)
        return true;
    if (treatment == GIT_VIEWER && entry->value && !file->is_writable) {
        autofree char *missing = host_file_missing_program(box, entry->value);
        return !missing;
    }
    if (treatment == GIT_PROXY)
        return box->spec.network == NETWORK_HOST;
    if (treatment == GIT_SSH_DETOUR)
        return box->spec.network == NETWORK_NONE || sandbox_getenv(box, "SSH_AUTH_SOCK");
    return treatment != GIT_OMIT;
}

/* Returns false if the treatment is only to keep or omit the setting. */
static bool take_special(const struct config_file *file, const struct git_entry *entry,
                         enum git_treatment treatment)
{
    switch (treatment) {
    case GIT_LIST:
        take_list(file, entry);
        return true;
    case GIT_FILE:
    case GIT_HOOKS:
    case GIT_TEMPLATES:
        /* A session may have such a file of its own, in its home. */
        return git_take_path(file, entry, treatment) || !file->is_system;
    case GIT_FILTER:
        take_filter(file, entry);
        return true;
    case GIT_HOOK:
        put_as(file, entry,
               check_command(file, entry, "does not run in the sandbox") ? entry->value : "true");
        return true;
    case GIT_DRIVER:
        put_as(file, entry,
               check_command(file, entry, "reports a conflict in the sandbox") ? entry->value
                                                                               : "false");
        return true;
    case GIT_ALIAS:
        put_as(file, entry,
               git_holds_credential(entry)
                   ? "!echo 'sbxfs: this alias seems to hold a credential, so a sandbox does not "
                     "get it' >&2; false"
                   : entry->value);
        return true;
    default:
        return false;
    }
}

void git_take_entry(void *context, const struct git_entry *entry)
{
    const struct config_file *file = context;
    enum git_treatment treatment = git_treatment_of(entry);
    if (treatment == GIT_IDENTITY) {
        git_config_append(file->out, entry);
        if (!file->is_conditional && !file->is_system && !entry->subsection)
            git_config_append(&file->all->identity, entry);
    } else if (treatment == GIT_INCLUDE) {
        if (entry->value)
            git_take_include(file, entry);
    } else if (file->only_identity ||
               (entry->subsection &&
                git_holds_credential(&(struct git_entry){"", entry->subsection, ""})) ||
               git_take_signing(file, entry, treatment)) {
        return;
    } else if (!(entry->value && take_special(file, entry, treatment)) &&
               !git_holds_credential(entry) && is_wanted(file, entry, treatment)) {
        git_config_append(file->out, entry);
    }
}
