/* Reading and writing git's settings, telling credentials, and moving conditions. No I/O. */
#include "git/personal.h"

#include <string.h>

#include "unit/unit.h"

static void append_entry(void *out, const struct git_entry *entry)
{
    git_config_append(out, entry);
}

START_TEST(a_setting_is_written_as_it_was_read)
{
    static const char text[] =
        "\xef\xbb\xbf[A.B] K\r\n[a \"X]\\\"y\"]\nk = \" 1\\n\\\\\" \\\n2 # c\n";
    autobuffer struct buffer once = {0}, twice = {0};
    ck_assert_int_eq(git_config_entries(text, strlen(text), append_entry, &once), 0);
    ck_assert_str_eq(once.data, "[a \"b\"]\n\tk\n[a \"X]\\\"y\"]\n\tk = \" 1\\n\\\\ 2\"\n");
    ck_assert_int_eq(git_config_entries(once.data, once.length, append_entry, &twice), 0);
    ck_assert_str_eq(twice.data, once.data);
}
END_TEST

static bool is_secret_alias(const char *value)
{
    return git_holds_credential(&(struct git_entry){"alias", NULL, "token", value});
}

START_TEST(credentials_are_told_by_their_looks)
{
    static const char *const values[] = {
        "push https://me:pw@example.invalid/a",
        "push https://0123456789abcdefg@example.invalid/a",
        "-c http.proxy=me:pw@proxy.invalid:80 fetch",
        "-c http.extraHeader=X-Key:abc fetch",
        "!curl -H \"PRIVATE-TOKEN: abc\" example.invalid",
        "!curl -H 'Authorization: Bearer abc' example.invalid",
        "!curl --user me:pw example.invalid",
        "!curl 'example.invalid/?access_token=abc'",
        "!deploy --api-key abc",
        "!deploy glpat-abcdefgh",
        "!deploy 0123456789abcdef0123456789abcdef",
        "!deploy aB3dEfGhIjKlMnOpQrSt",
    };
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        ck_assert_msg(is_secret_alias(values[i]), "%s", values[i]);
}
END_TEST

START_TEST(everyday_aliases_hold_no_credential)
{
    static const char *const values[] = {
        "log --graph --pretty=format:'%Cred%h%Creset -%C(yellow)%d %s <%ae>' @{u}..",
        "!git push -u origin HEAD:refs/for/main && git log HEAD@{1}..HEAD",
        "clone ssh://git@example.invalid:22/a git@example.invalid:b https://me@example.invalid",
        "diff 4b825dc642cb6eb9a060e54bf8d69288fbee4904",
        "grep -i password",
        "!curl -H \"Authorization: Bearer $TOKEN\" -u me:$PASS https://me:$PASS@example.invalid",
        "!/nix/store/0123456789abcdfghijklmnpqrsvwxyz-git-lfs/bin/git-lfs task-overview",
    };
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        ck_assert_msg(!is_secret_alias(values[i]), "%s", values[i]);
}
END_TEST

START_TEST(a_condition_follows_its_repository_to_another_path)
{
    static const struct {
        const char *pattern, *moved;
        bool is_all;
    } cases[] = {
        {"/home/me/**", "/p\\[1]/** /p\\[1] ", true},
        {"/home/me/a/**", "/p\\[1]/** ", true},
        {"/home/*/a/.git", "/p\\[1]/.git "},
        {"/home/me/a", "/p\\[1] "},
        {"**/b/**", "/p\\[1]/**/b/** "},
        {"**/a/.git", "/p\\[1]/**/a/.git /p\\[1]/.git "},
        {"/home/ME/**", ""},
        {"/home/me/ab/**", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        autobuffer struct buffer out = {0};
        bool is_all = git_move_pattern(cases[i].pattern, false, "/home/me/a", "/p[1]", &out);
        for (size_t at = 0; at < out.length; at++)
            out.data[at] = (char)(out.data[at] ?: ' ');
        ck_assert_str_eq(out.data ?: "", cases[i].moved);
        ck_assert_int_eq(is_all, cases[i].is_all);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_setting_is_written_as_it_was_read);
    tcase_add_test(tests, credentials_are_told_by_their_looks);
    tcase_add_test(tests, everyday_aliases_hold_no_credential);
    tcase_add_test(tests, a_condition_follows_its_repository_to_another_path);
}
