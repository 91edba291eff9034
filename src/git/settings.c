#include "git/settings.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "git/programs.h"

#define OPTIONAL ":(optional)"

enum form {
    FORM_PATH,
    FORM_COMMAND,      /* a line for the shell */
    FORM_BANG_COMMAND, /* the same, but only after a "!" */
};

/* From git-config(1) of git 2.56. Subsections are left out, and a key is a pattern. */
static const struct git_setting {
    const char *section, *key;
    enum form form;
    enum git_path_kind kind;
} settings[] = {
    {"alias", "*", FORM_BANG_COMMAND},
    {"browser", "cmd", FORM_COMMAND},
    {"browser", "path", FORM_PATH},
    {"core", "alternaterefscommand", FORM_COMMAND},
    {"core", "askpass", FORM_PATH},
    {"core", "editor", FORM_COMMAND},
    {"core", "fsmonitor", FORM_COMMAND},
    {"core", "gitproxy", FORM_COMMAND},
    {"core", "hookspath", FORM_PATH, GIT_PATH_HOOKS},
    {"core", "pager", FORM_COMMAND},
    {"core", "sshcommand", FORM_COMMAND},
    {"credential", "helper", FORM_COMMAND},
    {"diff", "command", FORM_COMMAND},
    {"diff", "external", FORM_COMMAND},
    {"diff", "textconv", FORM_COMMAND},
    {"difftool", "cmd", FORM_COMMAND},
    {"difftool", "path", FORM_PATH},
    {"filter", "clean", FORM_COMMAND},
    {"filter", "process", FORM_COMMAND},
    {"filter", "smudge", FORM_COMMAND},
    {"gc", "recentobjectshook", FORM_COMMAND},
    {"gpg", "defaultkeycommand", FORM_COMMAND},
    {"gpg", "program", FORM_PATH},
    {"guitool", "cmd", FORM_COMMAND},
    {"hook", "command", FORM_COMMAND},
    {"imap", "tunnel", FORM_COMMAND},
    {"include", "path", FORM_PATH, GIT_PATH_INCLUDE},
    {"includeif", "path", FORM_PATH, GIT_PATH_INCLUDE},
    {"init", "templatedir", FORM_PATH, GIT_PATH_HOOKS},
    {"instaweb", "httpd", FORM_COMMAND},
    {"interactive", "difffilter", FORM_COMMAND},
    {"man", "cmd", FORM_COMMAND},
    {"man", "path", FORM_PATH},
    {"merge", "driver", FORM_COMMAND},
    {"mergetool", "cmd", FORM_COMMAND},
    {"mergetool", "path", FORM_PATH},
    {"pager", "*", FORM_COMMAND},
    {"remote", "receivepack", FORM_COMMAND},
    {"remote", "uploadpack", FORM_COMMAND},
    {"sendemail", "*cmd", FORM_COMMAND},
    {"sendemail", "smtpserver", FORM_PATH},
    {"sequence", "editor", FORM_COMMAND},
    {"submodule", "gitdir", FORM_PATH, GIT_PATH_MODULE},
    {"submodule", "update", FORM_BANG_COMMAND},
    {"tar", "command", FORM_COMMAND},
    {"trailer", "cmd", FORM_COMMAND},
    {"trailer", "command", FORM_COMMAND},
    {"uploadpack", "packobjectshook", FORM_COMMAND},
};

struct setting_search {
    enum git_path_kind kind;
    git_path_fn *each;
    void *context;
    bool failed;
};

static bool take_path(void *context, const char *path)
{
    const struct setting_search *search = context;
    return search->each(search->context, search->kind, path);
}

static void take_value(struct setting_search *search, enum form form, const char *value)
{
    if (form != FORM_PATH) {
        if (form == FORM_COMMAND || *value == '!')
            search->failed |= programs_each(value + (*value == '!'), take_path, search) < 0;
    } else if (*value && (search->kind != GIT_PATH_PROGRAM || strchr(value, '/'))) {
        /* A program without a slash is looked up in $PATH. */
        take_path(search, value);
    }
}

int git_setting_paths(const char *section, const char *key, const char *value, git_path_fn *each,
                      void *context)
{
    for (const struct git_setting *at = settings; at < settings + ARRAY_SIZE(settings); at++) {
        if (strcmp(at->section, section) != 0 || fnmatch(at->key, key, 0) != 0)
            continue;
        struct setting_search search = {at->kind, each, context};
        /* An older git takes the prefix for a part of the name, so both readings count. */
        take_value(&search, at->form, value);
        if (text_starts_with(value, OPTIONAL))
            take_value(&search, at->form, value + strlen(OPTIONAL));
        if (search.failed)
            return -ENOMEM;
    }
    return 0;
}
