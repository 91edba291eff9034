#include "git/personal.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

/* The first row counts. A row holds in every subsection, and one without keys for all keys. */
static const struct {
    const char *sections, *keys;
    enum git_treatment treatment;
} rows[] = {
    {"user author committer", "name email", GIT_IDENTITY},
    {"user", "useconfigonly", GIT_KEEP},
    {"include includeif", "path", GIT_INCLUDE},
    {"core", "excludesfile attributesfile", GIT_LIST},
    {"core", "hookspath", GIT_HOOKS},
    {"init", "templatedir", GIT_TEMPLATES},
    {"commit", "template", GIT_FILE},
    {"blame", "ignorerevsfile", GIT_FILE},
    {"diff", "orderfile", GIT_FILE},
    {"format", "signaturefile", GIT_FILE},
    {"fsck fetch receive", "skiplist", GIT_FILE},
    {"http", "sslcainfo", GIT_FILE},
    {"mailmap", "file", GIT_FILE},
    {"commit tag", "gpgsign forcesignannotated", GIT_SIGNING},
    {"filter", "clean smudge process", GIT_FILTER},
    {"hook", "command", GIT_HOOK},
    {"merge", "driver", GIT_DRIVER},
    {"core sequence", "editor pager", GIT_VIEWER},
    {"diff", "external command textconv", GIT_VIEWER},
    {"interactive", "difffilter", GIT_VIEWER},
    {"pager", NULL, GIT_VIEWER},
    {"alias", NULL, GIT_ALIAS},
    {"http remote", "proxy", GIT_PROXY},
    /* These need keys, an agent or a daemon that only the host has, or list its other projects. */
    {"core", "askpass sshcommand gitproxy fsmonitor", GIT_OMIT},
    {"push", "gpgsign", GIT_OMIT},
    {"merge", "verifysignatures", GIT_OMIT},
    {"log", "showsignature", GIT_OMIT},
    {"maintenance gui", "repo recentrepo", GIT_OMIT},
    {"safe", "directory", GIT_OMIT},
    {"credential gpg imap sendemail ssh trace2 user", NULL, GIT_OMIT},
    {"http",
     "followredirects lowspeedlimit lowspeedtime maxrequests minsessions postbuffer sslverify "
     "sslversion useragent version",
     GIT_KEEP},
    {"http", NULL, GIT_OMIT},
    /* Git's other sections, and those of well-known extensions. */
    {"add advice am apply attr blame branch bundle checkout clean clone color column commit "
     "commitgraph completion core diff difftool feature fetch filter format fsck gc grep gui help "
     "hook i18n index init interactive log lsrefs mailinfo mailmap maintenance merge mergetool "
     "notes pack pretty protocol pull push rebase receive remote remotes repack rerere reset "
     "revert safe sparse splitindex stash status submodule tag tar trailer transfer uploadpack url "
     "versionsort worktree absorb delta diff-so-fancy gitflow lfs",
     NULL, GIT_KEEP},
    {"github gitlab", "user", GIT_KEEP},
};

static bool is_one_of(const char *value, const char *words)
{
    char lower[8] = "";
    for (size_t i = 0; value[i] && i < sizeof lower - 1; i++)
        lower[i] = (char)(value[i] | 0x20);
    return text_has_word(words, lower);
}

bool git_is_true(const char *value)
{
    return !value || (*value && !is_one_of(value, "false no off 0"));
}

static bool is_ssh_detour(const struct git_entry *entry)
{
    const char *base = entry->subsection;
    if (!base || !entry->value || strcmp(entry->section, "url") != 0 ||
        strcmp(entry->key, "insteadof") != 0 || !text_starts_with(entry->value, "http"))
        return false;
    return text_starts_with(base, "ssh://") ||
           (!strstr(base, "://") && base[strcspn(base, ":/")] == ':');
}

enum git_treatment git_treatment_of(const struct git_entry *entry)
{
    if (is_ssh_detour(entry))
        return GIT_SSH_DETOUR;
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (text_has_word(rows[i].sections, entry->section) &&
            (!rows[i].keys || text_has_word(rows[i].keys, entry->key)))
            return rows[i].treatment;
    /* Any text in another program's section may be a token. A switch cannot be. */
    bool is_switch = !entry->value || is_one_of(entry->value, "true false yes no on off 0 1");
    return *entry->section && is_switch ? GIT_KEEP : GIT_OMIT;
}

enum {
    NAMES_MAX = 63 /* in a pattern; each has a bit, and so has the end */
};

static void append_pattern(struct buffer *out, const char *path, const char *rest)
{
    for (; *path; path++)
        buffer_printf(out, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    buffer_printf(out, "%s%s%c", *rest ? "/" : "", rest, '\0');
}

/* Bit N of a set says that the names of the pattern from N on are still to match. */
static uint64_t match_name(char *const *names, size_t count, uint64_t set, const char *name,
                           int flags)
{
    uint64_t next = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(set >> i & 1))
            continue;
        if (strcmp(names[i], "**") == 0) {
            next |= (i + 1 == count ? 3ULL : 1ULL) << i;
            set |= 2ULL << i;
        } else if (fnmatch(names[i], name, flags) == 0) {
            next |= 2ULL << i;
        }
    }
    return next;
}

bool git_move_pattern(const char *pattern, bool folds_case, const char *source, const char *path,
                      struct buffer *out)
{
    autofree char *words = strdup(pattern), *dirs = strdup(source);
    out->failed |= !words || !dirs;
    char *names[NAMES_MAX];
    size_t count = 0;
    for (char *rest = words, *name; (name = strsep(&rest, "/"));) {
        if (count == NAMES_MAX)
            return false;
        if (*name)
            names[count++] = name;
    }
    if (!count)
        return false;
    uint64_t set = 1;
    for (char *rest = dirs, *name; (name = strsep(&rest, "/"));)
        if (*name)
            set = match_name(names, count, set, name, folds_case ? FNM_CASEFOLD : 0);
    bool is_all = set >> (count - 1) & 1 && strcmp(names[count - 1], "**") == 0;
    for (size_t i = is_all ? count - 1 : 0; i <= count; i++)
        if (set >> i & 1)
            append_pattern(out, path, i < count ? pattern + (names[i] - words) : "");
    return is_all;
}
