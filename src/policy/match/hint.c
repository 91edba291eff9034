#include "policy/match/hint.h"

#include <string.h>

#include "base/path.h"
#include "base/shell.h"
#include "base/text.h"
#include "policy/match/need.h"
#include "policy/parse/allow.h"
#include "policy/parse/pattern.h"

enum {
    PASTED_MAX = 300
};

/* A session chooses its names. One that a terminal would show escaped could not be pasted. */
static bool can_be_pasted(const char *text)
{
    autofree char *shown = text && strlen(text) <= PASTED_MAX ? text_escape(text) : NULL;
    return shown && strcmp(shown, text) == 0;
}

static void put_shell(struct buffer *out, const char *word)
{
    shell_quote(out, can_be_pasted(word) ? word : "PATH");
}

static void put_yaml(struct buffer *out, const char *text)
{
    buffer_puts(out, "\"");
    for (const char *at = can_be_pasted(text) ? text : "PATH"; *at; at++)
        buffer_printf(out, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
    buffer_puts(out, "\"");
}

/* A hint may need several changes at once. */
static void begin_step(struct buffer *out)
{
    if (out->length)
        buffer_puts(out, ", and ");
}

static void hint_mount(const struct judge *judge, const char *path, bool write, struct buffer *out)
{
    const char *access = write ? "write" : "read";
    if (strcmp(path, "/") == 0)
        path = "PATH";
    if (judge->policy->public.builtin) {
        buffer_printf(out, "add --%s ", access);
        put_shell(out, path);
        buffer_printf(out, ", or list it under `%s` in " HINT_CONFIG, access);
        return;
    }
    buffer_puts(out, "add ");
    put_yaml(out, path);
    buffer_printf(out, ": {source: DIR, access: %s} to `mounts` in the policy", access);
}

static void hint_read_only_mount(const struct judge *judge, const struct policy_mount *mount,
                                 struct buffer *out)
{
    const struct policy *policy = &judge->policy->public;
    if (mount == policy_find_mount(policy, mount->path)) {
        buffer_printf(out, "set `access: write` on mount %s in the policy", mount->path);
        return;
    }
    buffer_puts(out, "use --write ");
    put_shell(out, mount->path);
    buffer_puts(out, " in place of --read, or `write` in place of `read` in " HINT_CONFIG);
}

static bool falls_short(const struct policy_allow *entry, enum access wanted)
{
    return !entry || entry->access < wanted;
}

/* An entry that gives too little is the one to change. Otherwise the path needs its own. */
static const char *entry_path(const struct policy_allow *entry, const char *path)
{
    return entry && entry->access == ACCESS_READ ? entry->path : path;
}

/* A walk stops at a directory that cannot be entered, and so may miss the deepest entries. */
static struct grants grants_of(const struct judge *judge, const char *path)
{
    struct grants grants = {0};
    autofree char *copy = strdup(path);
    char *rest, *name = copy ? strtok_r(copy, "/", &rest) : NULL;
    for (const struct known_path *known = judge->tree; known;) {
        grants_enter(&grants, known);
        known = name ? path_tree_child(known, name, false) : NULL;
        name = name ? strtok_r(NULL, "/", &rest) : NULL;
    }
    return grants;
}

static void hint_grants(const struct judge *judge, const char *path, bool write, struct buffer *out)
{
    const struct grants grants = grants_of(judge, path);
    const struct policy_mount *mount = grants.mount;
    enum access wanted = write ? ACCESS_WRITE : ACCESS_READ;
    if (!mount) {
        hint_mount(judge, path, write, out);
        return;
    }
    if (mount->access < wanted)
        hint_read_only_mount(judge, mount, out);
    if (falls_short(grants.allow, wanted)) {
        begin_step(out);
        buffer_puts(out, "put ");
        put_yaml(out, entry_path(grants.allow, path));
        buffer_printf(out, ": %s under `allow` in profile %s", access_name(wanted),
                      judge->profile->name);
    }
    if (falls_short(grants.narrowed, wanted)) {
        autofree char *entry =
            text_format("%s=%s", entry_path(grants.narrowed, path), access_name(wanted));
        begin_step(out);
        bool replaces = entry_path(grants.narrowed, path) != path;
        buffer_printf(out, "start a new session %s --allow ", replaces ? "with" : "that also has");
        put_shell(out, entry);
    }
}

/* The pattern for the first `length` bytes of `path`, as a flag or as an item of a list. */
static void put_shown(struct buffer *out, const char *path, size_t length, bool as_flag)
{
    autofree char *part = strndup(path, length);
    autobuffer struct buffer pattern = {0};
    if (part)
        pattern_quote(&pattern, part);
    buffer_puts(out, as_flag ? " --show " : " ");
    (as_flag ? put_shell : put_yaml)(out, pattern.failed ? NULL : pattern.data);
}

/* Nothing in a hidden directory shows before the directory does. */
static void hint_show(const struct judge *judge, const struct path_walk *walk, const char *path,
                      struct buffer *out)
{
    bool builtin = judge->policy->public.builtin;
    begin_step(out);
    buffer_puts(out, "add");
    put_shown(out, path, walk->restricted_length, builtin);
    if (path[walk->restricted_length]) {
        buffer_puts(out, builtin ? "" : ",");
        put_shown(out, path, strlen(path), builtin);
    }
    buffer_puts(out,
                builtin ? ", or list it under `show` in " HINT_CONFIG : " to `show` in the policy");
}

static bool is_from_flag(const struct policy_rule *rule)
{
    return rule->origin && *rule->origin == '-';
}

static void hint_rule(const struct policy *policy, const struct policy_rule *rule,
                      struct buffer *out)
{
    const char *level = rule_level_name(rule->level);
    begin_step(out);
    if (is_from_flag(rule)) {
        buffer_printf(out, "use a session without that %s", rule->origin);
        return;
    }
    buffer_puts(out, "remove ");
    /* A session reads this for a placeholder, and a pattern could give other hidden names away. */
    if (rule->list == LIST_FIXED || rule->level == VERDICT_HIDE)
        buffer_puts(out, "that rule");
    else
        put_yaml(out, rule->pattern);
    buffer_printf(out, " from `%s` on line %u of ", level, rule->line);
    if (!rule->origin) {
        buffer_puts(out, "the policy");
    } else if (policy->config && strcmp(rule->origin, policy->config) == 0) {
        buffer_puts(out, HINT_CONFIG);
    } else {
        const char *file = path_name(rule->origin);
        buffer_printf(out, "the preset %.*s", (int)((strrchr(file, '.') ?: strchr(file, 0)) - file),
                      file);
    }
}

/* The mount whose `protect: [git]` has restricted the walk; or NULL. */
static const struct policy_mount *protecting_mount(const struct policy *policy,
                                                   const struct path_walk *walk, const char *path)
{
    bool is_git = walk->rule
                      ? walk->rule->list == LIST_GIT
                      : walk->protection && strcmp(walk->protection->what, PROTECTION_GIT) == 0;
    const struct policy_mount *mount = is_git ? policy_find_mount(policy, path) : NULL;
    if (!mount || !mount->protects_git || !mount->source)
        return NULL;
    /* What `extends: builtin` protects stays so in every mount. */
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *each = &policy->mounts[i];
        if (each->builtin &&
            (path_below(each->source, mount->source) || path_below(mount->source, each->source)))
            return NULL;
    }
    return mount;
}

void hint_for_walk(const struct judge *judge, const struct path_walk *walk, const char *path,
                   bool write, struct buffer *out)
{
    const struct policy_rule *rule = walk->rule;
    enum verdict_level restriction = walk->inherited.restriction;
    bool asks = restriction == VERDICT_ASK;
    bool restricted = !asks && !verdict_allows(restriction, write ? NEED_WRITE : NEED_READ);
    if (restricted && (!rule || (!rule->line && !rule->origin && !rule->showable))) {
        const struct policy_mount *mount = protecting_mount(&judge->policy->public, walk, path);
        if (mount)
            buffer_printf(out,
                          "do it outside the sandbox, or take `git` out of `protect` on mount %s, "
                          "which lets a job make your git run its code",
                          mount->path);
        else
            buffer_puts(out, HINT_NONE);
        return;
    }
    hint_grants(judge, path, write, out);
    if (restricted && rule->showable)
        hint_show(judge, walk, path, out);
    else if (restricted)
        hint_rule(&judge->policy->public, rule, out);
    else if (asks && !out->length)
        buffer_puts(out, "the owner answers in sbxfs watch, or takes the path out of `ask`");
}

void hint_for_hidden_name(const struct judge *judge, const struct path_walk *walk, const char *path,
                          struct buffer *out)
{
    buffer_puts(out, "use another name");
    if (walk->rule && walk->rule->showable) {
        autobuffer struct buffer show = {0};
        hint_show(judge, walk, path, &show);
        buffer_printf(out, ", or %s", show.data ?: "");
        return;
    }
    if (walk->rule && is_from_flag(walk->rule)) {
        buffer_printf(out, ", or a session without that %s", walk->rule->origin);
        return;
    }
    buffer_puts(out, "; to see the `hide` rule and how to lift it, the owner runs: sbxfs why ");
    put_shell(out, path);
}
