#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "git/config_check.h"
#include "unit/unit.h"

#define ORIGIN "[remote \"origin\"]\nurl = /o\n"
#define INCLUDE "[include]\npath = p\n"
#define NEW_URL(url) "", "[remote \"n\"]\nurl = " url "\n"
#define FETCH(spec) ORIGIN, ORIGIN "fetch = " spec "\n"

/* `refusal` is a part of the message, or NULL if the change is allowed. */
static const struct {
    const char *before, *after, *refusal;
} changes[] = {
    {"\xef\xbb\xbf[Core]\r\nA=b ;c\r\n", "\xef\xbb\xbf[Core]\r\nA=b ;c\r\n[lfs]\n", NULL},
    {"[Core]\nA=b\n", "[core]\na = b\n", NULL},
    {"[a]\nb = x\ty\n", "[a]\nb = \"x\ty\"\n", "a.b"},
    {"[a]\nb\n", "[a]\nb =\n", "a.b"},
    {"[a]\nb = 1\nb = 2\n", "[a]\nb = 2\nb = 1\n", "a.b"},
    {"[a]\nb = 1\nc = 2\n", "[a]\nc = 2\nb = 1\n", "may not move"},
    {ORIGIN INCLUDE, INCLUDE ORIGIN, "remote.origin.url"},
    {ORIGIN, "", "neither change nor remove"},
    {ORIGIN, ORIGIN "url = https://h/p\n", "only one value"},
    {"[remote \"n\"]\nuploadpack = x\n", "[remote \"n\"]\nuploadpack = x\nurl = h:p\n", "already"},
    {NEW_URL("https://user:word@h:8443/a%20b.git"), NULL},
    {NEW_URL("ssh://git@h:22/~me/p"), NULL},
    {NEW_URL("git@h:p.git"), NULL},
    {NEW_URL("http://h/p"), "plain"},
    {NEW_URL("ext::x"), "plain"},
    {NEW_URL("helper://h/p"), "plain"},
    {NEW_URL("file:///p"), "plain"},
    {NEW_URL("./a:b"), "plain"},
    {NEW_URL("a/b:c"), "plain"},
    {NEW_URL("ssh://-oProxyCommand=x/p"), "plain"},
    {NEW_URL("ssh://%2doProxyCommand/p"), "plain"},
    {NEW_URL("ssh://`x`/p"), "plain"},
    {NEW_URL("https://h%0ahost=i/p"), "plain"},
    {NEW_URL("https://h/../../p"), "plain"},
    {"", "[remote \"../n\"]\nurl = https://h/p\n", "name of a new remote"},
    {"", "[remote \"n\"]\nurl\n", "that value"},
    {FETCH("+refs/heads/a:refs/remotes/origin/a"), NULL},
    {FETCH("+refs/heads/a:refs/remotes/origin/main"), "same name"},
    {FETCH("+refs/heads/*:refs/heads/*"), "same name"},
    {"", "[remote \"n\"]\nfetch = refs/heads/*:refs/remotes/n/*\n", "no such remote"},
    {"[branch \"a\"]\nmergeoptions = x\n", "[branch \"b\"]\nmergeoptions = x\n", NULL},
    {"[branch \"a\"]\nmergeoptions = x\n", "[branch \"a\"]\nmergeoptions = y\n", "mergeoptions"},
    {"[branch \"a\"]\nremote = https://h/p\n", "[branch \"b\"]\nremote = https://h/p\n", NULL},
    {"[branch \"a\"]\nremote = gone\n", "[branch \"b\"]\nremote = gone\n", "names no remote"},
    {"", "[branch \"a\"]\nmerge = --upload-pack=x\n", "names no ref"},
    {"", "[branch \"a\"]\nrebase = interactive\n", "that value"},
    {"", "[core]\nworktree = ../x\n", "core.worktree"},
    /* Renaming the branch "a" would make a setting out of each of these. */
    {"", "[branch \"a][core]fsmonitor=x #\"]\n", "plain lines"},
    {"", "[branch \"b\"]\ndescription = \\\n[branch \"a\"] [core] fsmonitor = x\n", "plain lines"},
    {"", "[branch \"a\"] [branch \"b\"]\n", "plain lines"},
    {"", "[branch.a]\n", "plain lines"},
    /* Renaming or removing the remote would leave a branch with a name that is no remote's. */
    {"", "[Remote \"n\"]\nurl = h:p\n", "plain lines"},
    {"", "\xef\xbb\xbf[remote \"n\"]\nurl = h:p\n", "plain lines"},
    {ORIGIN, ORIGIN "[branch \"a\"]\nremote = origin\nremote = origin\n", "only one value"},
    {"", "# a comment\n", "plain lines"},
    {"", "a = b\n", "line 1"},
    {"", "[a]\nb = \"c\n", "line 2"},
    {"", "[a]\nb = \\q\n", "line 2"},
    {"", "[a]\n#\r[core]\n", "line 2"},
};

static enum git_remote_use no_remote(void *context UNUSED, const char *name UNUSED)
{
    return GIT_REMOTE_UNUSED;
}

static int check_texts(const char *old, const char *new, struct error *err)
{
    const struct buffer before_text = {(char *)old, strlen(old)};
    const struct buffer after_text = {(char *)new, strlen(new)};
    autogitconfig struct gitconfig before = {0}, after = {0};
    ck_assert_int_eq(gitconfig_parse(&before_text, &before, err), 0);
    const struct gitconfig_place place = {.remote_use = no_remote};
    return gitconfig_parse(&after_text, &after, err)
               ?: gitconfig_check(&before, &after, &place, err);
}

START_TEST(only_harmless_changes_pass)
{
    struct error err = {0};
    int result = check_texts(changes[_i].before, changes[_i].after, &err);
    const char *refusal = changes[_i].refusal;
    ck_assert_msg(refusal ? result < 0 && strstr(err.message, refusal) : result == 0, "%s: %s",
                  changes[_i].after, err.message);
}
END_TEST

START_TEST(a_long_line_or_file_is_refused)
{
    autobuffer struct buffer text = {0};
    struct error err;
    buffer_printf(&text, "[branch \"a\"]\ndescription = %0900d", 0);
    ck_assert_int_eq(check_texts("", text.data, &err), 0);
    buffer_printf(&text, "%0200d", 0);
    ck_assert_int_eq(check_texts("", text.data, &err), -EACCES);
    buffer_printf(&text, "%0*d", GITCONFIG_SIZE_MAX, 0);
    ck_assert_int_eq(check_texts("", text.data, &err), -EFBIG);
}
END_TEST

/* Git's versions differ on whether a tab stays one. */
static void level_tabs(struct buffer *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++)
        if (text->data[i] != '\1')
            text->data[kept++] = (char)(text->data[i] == '\t' ? ' ' : text->data[i]);
    buffer_truncate(text, kept);
}

static void expect_same_as_git(const struct buffer *text, const struct gitconfig *config)
{
    autobuffer struct buffer ours = {0}, theirs = {0};
    buffer_puts(&ours, "");
    buffer_puts(&theirs, "");
    for (size_t i = 0; i < config->count; i++) {
        const struct gitconfig_entry *entry = &config->entries[i];
        gitconfig_entry_put_name(&ours, entry);
        buffer_printf(&ours, "%s%s\n", entry->value ? "=" : "", entry->value ?: "");
    }
    autoclose int fd = file_in_memory(text);
    char command[80];
    snprintf(command, sizeof command, "git config --list --file /proc/%d/fd/%d", getpid(), fd);
    FILE *git = popen(command, "r"); /* NOLINT(cert-env33-c): the command is fixed */
    ck_assert_int_eq(file_read_all(fileno(git), 1 << 20, &theirs), 0);
    ck_assert_msg(pclose(git) == 0, "git refuses: %s", text->data);
    level_tabs(&ours);
    level_tabs(&theirs);
    ck_assert_msg(strcmp(ours.data, theirs.data) == 0, "%s\nours: %s\ngit's: %s", text->data,
                  ours.data, theirs.data);
}

START_TEST(git_reads_the_same_from_every_text_that_is_accepted)
{
    static const char *const parts[] = {
        "\n",   "\r\n", "\nKey = ", "\nk",      "=",      " ",
        "\t",   "\"",   "\"\"",     "\\\n",     "\\\r\n", "\\n",
        "\\\\", "\\\"", "\\",       "#",        ";",      "v",
        "\xff", "[S]",  "[",        "]",        ".",      "\r",
        "-",    "1",    "\n[a.B]",  "\n[a \"B", "\"]",    "\n[a.b\t\"c\"]",
    };
    unsigned seed = 1;
    const char *cases = getenv("CASES");
    for (long left = cases ? strtol(cases, NULL, 10) : 200; left > 0;) {
        autobuffer struct buffer text = {0};
        buffer_puts(&text, rand_r(&seed) % 2 ? "[s]\nk=" : "[s]");
        for (int count = 3 + rand_r(&seed) % 10; count > 0; count--)
            buffer_puts(&text, parts[(size_t)rand_r(&seed) % ARRAY_SIZE(parts)]);
        autogitconfig struct gitconfig config = {0};
        if (gitconfig_parse(&text, &config, NULL) < 0)
            continue;
        expect_same_as_git(&text, &config);
        left--;
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_harmless_changes_pass, 0, ARRAY_SIZE(changes));
    tcase_add_test(tests, a_long_line_or_file_is_refused);
    tcase_add_test(tests, git_reads_the_same_from_every_text_that_is_accepted);
}
