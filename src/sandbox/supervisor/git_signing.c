/* Git signs in a sandbox only through the caller's SSH agent, and knows only the public key. */
#include <string.h>

#include "sandbox/supervisor/git_internal.h"
#include "sandbox/supervisor/ssh_keys.h"

#define LITERAL "key::"

static bool is_setting(const struct git_entry *entry, const char *section, const char *subsection,
                       const char *key)
{
    return entry->value && strcmp(entry->section, section) == 0 && strcmp(entry->key, key) == 0 &&
           strcmp(entry->subsection ?: "", subsection) == 0;
}

static int read_keys(const struct config_file *file, const char *named, const char *suffix,
                     struct buffer *out)
{
    autofree char *expanded = host_file_expand(named);
    autofree char *path = expanded ? text_format("%s%s", expanded, suffix) : NULL;
    return !path               ? -ENOMEM
           : *path != '/'      ? -ENOENT
           : file->is_writable ? -EXDEV
                               : ssh_keys_read(file->all->box, path, out);
}

/* The setting is a key, the path of a public one, or the path of a private one beside that. */
static void take_key(const struct config_file *file, const char *value)
{
    autobuffer struct buffer key = {0};
    if (text_starts_with(value, LITERAL) || text_starts_with(value, "ssh-")) {
        value += text_starts_with(value, LITERAL) ? strlen(LITERAL) : 0;
        buffer_append(&key, value, ssh_keys_line_length(value));
    } else if (read_keys(file, value, ".pub", &key) < 0 && read_keys(file, value, "", &key) < 0) {
        buffer_free(&key);
    }
    autofree char *literal =
        key.length ? text_format(LITERAL "%.*s", (int)strcspn(key.data, "\n"), key.data) : NULL;
    file->all->signing.names_key = true;
    file->all->signing.has_key = literal != NULL;
    if (literal)
        git_put(file->out, "user", NULL, "signingKey", literal);
}

static void take_signers(const struct config_file *file, const char *path)
{
    autobuffer struct buffer text = {0};
    struct copy_path copy;
    int result = read_keys(file, path, "", &text) ?: git_add_copy(file->all, &text, &copy);
    if (result == 0)
        git_put(file->out, "gpg", "ssh", "allowedSignersFile", copy.text);
    else if (!is_absent(result))
        git_note_unusable(file, path, result);
}

static void take_key_command(const struct config_file *file, const struct git_entry *entry)
{
    autofree char *missing = host_file_missing_program(file->all->box, entry->value);
    file->all->signing.has_key_command = !missing && !git_holds_credential(entry);
    if (file->all->signing.has_key_command)
        git_config_append(file->out, entry);
}

static void take_switch(const struct config_file *file, const struct git_entry *entry)
{
    struct git_signing *signing = &file->all->signing;
    bool *signs = strcmp(entry->section, "tag") == 0 ? &signing->tags : &signing->commits;
    *signs = git_is_true(entry->value) || (*signs && file->is_conditional);
    if (file->all->box->has_ssh_agent || !git_is_true(entry->value))
        git_config_append(file->out, entry);
}

bool git_take_signing(const struct config_file *file, const struct git_entry *entry,
                      enum git_treatment treatment)
{
    bool has_agent = file->all->box->has_ssh_agent;
    if (treatment == GIT_SIGNING && !file->is_system) {
        take_switch(file, entry);
    } else if (is_setting(entry, "gpg", "", "format")) {
        file->all->signing.uses_ssh = strcmp(entry->value, "ssh") == 0;
        if (has_agent || file->is_system)
            git_config_append(file->out, entry);
    } else if (has_agent && is_setting(entry, "user", "", "signingkey")) {
        take_key(file, entry->value);
    } else if (has_agent && is_setting(entry, "gpg", "ssh", "allowedsignersfile")) {
        take_signers(file, entry->value);
    } else if (has_agent && is_setting(entry, "gpg", "ssh", "defaultkeycommand")) {
        take_key_command(file, entry);
    } else {
        return false;
    }
    return true;
}

/* Why git cannot sign, to follow "in the sandbox"; or NULL. */
static const char *obstacle(const struct translation *all)
{
    const struct git_signing *signing = &all->signing;
    if (!signing->uses_ssh)
        return all->box->has_ssh_agent ? ", where only gpg.format ssh can use the SSH agent"
                                       : ", which has none of your keys";
    if (!all->box->has_ssh_agent && all->box->spec.ssh_agent)
        return ", as no SSH agent is running";
    if (!all->box->has_ssh_agent)
        return all->box->spec.builtin
                   ? ", which has none of your keys; add --ssh-agent"
                   : ", which has none of your keys; set `ssh-agent: true` in the profile";
    return (signing->names_key ? signing->has_key : signing->has_key_command)
               ? NULL
               : ", as user.signingKey leads to no public SSH key";
}

void git_end_signing(struct translation *all, struct buffer *out)
{
    const struct git_signing *signing = &all->signing;
    const char *why = signing->commits || signing->tags ? obstacle(all) : NULL;
    if (!why)
        return;
    NOTE(all->box, on_commit, "git does not sign %s in the sandbox%s; see sbxfs-git(7)",
         !signing->tags      ? "commits"
         : !signing->commits ? "tags"
                             : "commits or tags",
         why);
    if (!all->box->has_ssh_agent)
        return;
    git_put(out, "commit", NULL, "gpgSign", "false");
    git_put(out, "tag", NULL, "gpgSign", "false");
    git_put(out, "tag", NULL, "forceSignAnnotated", "false");
}
