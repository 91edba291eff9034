/* Which of a person's git settings a sandbox may have. Nothing here touches a file. */
#pragma once

#include "git/format.h"

enum git_treatment {
    GIT_OMIT,       /* it is about credentials or the host, or nothing is known of it */
    GIT_KEEP,       /* as it is */
    GIT_IDENTITY,   /* a name or an address */
    GIT_INCLUDE,    /* the path of more settings */
    GIT_FILE,       /* the path of a file that git reads */
    GIT_LIST,       /* the same, for the list of ignored files or of attributes */
    GIT_HOOKS,      /* the directory of the hooks */
    GIT_TEMPLATES,  /* the directory that a new repository starts from */
    GIT_SIGNING,    /* whether to sign */
    GIT_FILTER,     /* a command that converts what git stores */
    GIT_HOOK,       /* the command of a hook */
    GIT_DRIVER,     /* a command that merges */
    GIT_VIEWER,     /* a command that git can do without, such as a pager */
    GIT_ALIAS,      /* a command of the person's own */
    GIT_PROXY,      /* a server that only the host's network reaches */
    GIT_SSH_DETOUR, /* a rule that fetches over SSH what was asked for over HTTP */
};

/* It goes by the setting's name; git_holds_credential() is still to be asked. */
enum git_treatment git_treatment_of(const struct git_entry *entry);
/* Whether the name says so, or the subsection or the value looks like it. */
bool git_holds_credential(const struct git_entry *entry);
bool git_is_true(const char *value);

/*
 * For a "gitdir:" condition, when the directory `source` is seen at `path`. `pattern` is absolute
 * or starts with two stars, and does not end in a slash. Appends the patterns, each with its NUL,
 * that match at and below `path` what `pattern` matches at and below `source`. Returns whether that
 * is everything below it.
 */
bool git_move_pattern(const char *pattern, bool folds_case, const char *source, const char *path,
                      struct buffer *out);
