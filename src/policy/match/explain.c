#include <stdio.h>

#include "base/shell.h"
#include "base/text.h"
#include "policy/match/hint.h"
#include "policy/match/need.h"

#define REFUSED "not allowed: "

printf_like(3, 4) static void say(struct explanation *out, unsigned line, const char *format, ...)
{
    text_print_rest(out->reason, format);
    out->line = line;
    out->file = NULL;
}

static void explain_no_access(struct judge *judge, const struct grants *grants, const char *path,
                              struct explanation *out)
{
    /* The walk may have stopped above the mount that the path is in. */
    const struct policy_mount *mount = policy_find_mount(&judge->policy->public, path);
    if (!grants->mount) {
        say(out, 0, REFUSED "it is in no mount");
        return;
    }
    mount = mount ? mount : grants->mount;
    unsigned line = !grants->allow                         ? judge->profile->line
                    : grants->allow->access == ACCESS_NONE ? grants->allow->line
                                                           : 0;
    if (verdict_allows(judge_path(judge, mount->path, JUDGE_DIR).level, NEED_READ))
        say(out, line, REFUSED "session %s may use only other parts of mount %s", judge->session,
            mount->path);
    else
        say(out, line, REFUSED "session %s may not use mount %s", judge->session, mount->path);
}

static void explain_read_access(const struct judge *judge, const struct grants *grants,
                                struct explanation *out)
{
    const struct policy_allow *entry =
        grants->allow->access == ACCESS_READ ? grants->allow : grants->narrowed;
    if (grants->mount->access == ACCESS_READ)
        say(out, grants->mount->line, REFUSED "mount %s is read-only", grants->mount->path);
    else
        say(out, entry->line, REFUSED "session %s may only read %s", judge->session, entry->path);
}

/* An agent will paste the command, and the session's own files chose the path. */
static void explain_ask(const struct policy_rule *rule, const char *path, struct explanation *out)
{
    autobuffer struct buffer word = {0};
    shell_quote(&word, path);
    bool fits = word.data && !word.failed && word.length <= sizeof out->reason - 128;
    say(out, rule->line,
        "not allowed without approval: run `sbxfs request %s`, which waits for the answer",
        fits ? word.data : "PATH");
}

static void explain_restriction(const struct path_walk *walk, const char *path,
                                struct explanation *out)
{
    static const char *const effects[VERDICT_WRITE + 1] = {
        [VERDICT_READ] = "read-only", [VERDICT_DENY] = "denied", [VERDICT_HIDE] = "hidden"};
    const struct policy_rule *rule = walk->rule;
    const char *effect = effects[walk->inherited.restriction];
    if (walk->verdict.guard == GUARD_POINTER)
        say(out, 0, REFUSED "only `git submodule update` can write a submodule's .git");
    else if (walk->verdict.guard)
        say(out, 0,
            REFUSED "git's config is protected: only git can change it, and only the keys that "
                    "sbxfs-git(7) lists");
    else if (!rule)
        say(out, 0, REFUSED "%s is protected (%s)", walk->protection->what, effect);
    else if (rule->level == VERDICT_ASK)
        explain_ask(rule, path, out);
    else if (rule->note)
        say(out, rule->line, REFUSED "%s: %s", effect, rule->note);
    else
        say(out, rule->line, REFUSED "%s by the rule \"%s\"", effect, rule->pattern);
    if (rule && rule->line)
        out->file = rule->origin;
}

static void explain_allowed(const struct judge *judge, const struct path_walk *walk, bool write,
                            struct explanation *out)
{
    const struct inherited *inherited = &walk->inherited;
    const struct grants *grants = &inherited->grants;
    unsigned line = grants->allow->line ? grants->allow->line : grants->mount->line;
    if (write && walk->verdict.immovable)
        say(out, line, "it can be changed, but not removed, renamed or replaced: that protects %s",
            inherited->known->immovable_for);
    else if (write && walk->rule && inherited->restriction == VERDICT_ASK)
        say(out, walk->rule->origin ? 0 : walk->rule->line,
            "allowed: the owner approved it for session %s", judge->session);
    else
        say(out, line, "allowed: session %s may %s mount %s", judge->session,
            write ? "write to" : "read", grants->mount->path);
}

void judge_explain(struct judge *judge, const char *path, unsigned flags, bool write,
                   struct explanation *out)
{
    struct path_walk walk;
    judge_walk(judge, path, flags, &walk);
    out->verdict = walk.verdict;
    out->is_builtin_secret = walk.rule && walk.rule->list == LIST_SECRETS;
    enum verdict_level level = walk.verdict.level;
    const struct known_path *known = walk.inherited.known;
    const struct grants *grants = &walk.inherited.grants;
    enum access access = grants_access(grants);

    if (walk.failed)
        say(out, 0, REFUSED "out of memory");
    else if (level == VERDICT_PASSAGE && !write && known->allow &&
             known->allow->access == ACCESS_NONE)
        say(out, known->allow->line, "allowed: session %s may list it", judge->session);
    else if (level == VERDICT_PASSAGE && !write)
        say(out, 0, "allowed: it can be listed, as it leads to %s",
            grants->mount ? "an allowed path" : "a mount");
    else if (level == VERDICT_WRITE || (verdict_allows(level, NEED_CONTENT) && !write))
        explain_allowed(judge, &walk, write, out);
    else if (access == ACCESS_NONE && level != VERDICT_HIDE &&
             verdict_allows(walk.inherited.restriction, NEED_READ))
        explain_no_access(judge, grants, path, out);
    else if (access == ACCESS_READ && level == VERDICT_READ)
        explain_read_access(judge, grants, out);
    else
        explain_restriction(&walk, path, out);

    autobuffer struct buffer hint = {0};
    if (!walk.failed && !verdict_allows(level, write ? NEED_WRITE : NEED_READ))
        hint_for_walk(judge, &walk, path, write, &hint);
    snprintf(out->hint, sizeof out->hint, "%s", hint.data ?: "");
}

void judge_explain_hidden_name(struct judge *judge, const char *path, unsigned flags,
                               struct explanation *out)
{
    /* A name that is hidden as a directory is refused for any file, so its type must not matter. */
    struct path_walk walk;
    judge_walk(judge, path, flags | JUDGE_DIR, &walk);
    if (verdict_allows(walk.verdict.level, NEED_STAT))
        judge_walk(judge, path, flags & ~JUDGE_DIR, &walk);
    out->verdict = walk.verdict;
    say(out, 0, REFUSED "sessions cannot use this name, whether or not such a file exists");
    autobuffer struct buffer hint = {0};
    hint_for_hidden_name(judge, &walk, path, &hint);
    snprintf(out->hint, sizeof out->hint, "%s", hint.data ?: "");
}
