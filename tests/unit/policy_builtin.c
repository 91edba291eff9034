#include <stdio.h>

#include "base/text.h"
#include "unit/policy_fixture.h"

#define REPOSITORY(dir) "git init -q " dir " && git -C " dir " commit -q --allow-empty -m first && "

static void expect_root(const char *cwd, const char *root)
{
    struct error err;
    autofree char *found = policy_builtin_root(cwd, &err);
    ck_assert_msg(found, "%s", err.message);
    ck_assert_str_eq(found, scratch(root));
}

START_TEST(the_root_is_the_worktree_but_never_home_or_the_root_directory)
{
    shell(REPOSITORY("a") REPOSITORY("home") "mkdir -p a/x/y home/project && ln -s home link");
    expect_root("a/x/y", "a");
    expect_root("b", "b");
    expect_root("home/project", "home/project");
    struct error err;
    ck_assert(!policy_builtin_root("link", &err));
    expect_text(err.message, "home directory");
    ck_assert(!policy_builtin("/", NULL, &err));
    expect_text(err.message, "sbxfs init");
}
END_TEST

START_TEST(secrets_are_hidden_except_in_installed_packages)
{
    use_builtin("a");
    const char *hidden[] = {
        "a/.env",   "a/x/.env.local",     "a/.ssh/",  "a/.aws/config", "a/.gnupg/",
        "a/.netrc", "a/.git-credentials", "a/id_rsa", "a/k/id_ed25519"};
    const char *shown[] = {
        "a/.env.example", "a/.env.sample",         "a/.env.template", "a/.envrc",
        "a/id_rsa.pub",   "a/node_modules/p/.env", "a/.git/config",   "a/v/site-packages/.aws/x"};
    for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
        expect(hidden[i], "hide");
    for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
        expect(shown[i], "write");
    shell("mkdir -p b/.aws/p");
    use_builtin("b/.aws/p");
    expect("b/.aws/p/f", "write");
    expect("b/.aws/p/.env", "hide");
}
END_TEST

static const char *const index_kinds[] = {
    "git init -q",
    "git init -q && git config index.version 4",
    "git init -q && git config core.splitIndex true",
    "git init -q --object-format=sha256",
};

START_TEST(a_tracked_secret_is_denied_instead_of_hidden)
{
    autofree char *command =
        text_format("cd a && %s && mkdir -p .aws/sub 'x*' many && (cd many && seq -f 'file-%%060g' "
                    "3000 | xargs touch) && "
                    "touch .env.test .aws/config .aws/sub/k .aws/z 'x*/.env' && git add . && "
                    "touch new && git add -N new",
                    index_kinds[_i]);
    shell(command);
    const struct policy *policy = use_builtin("a");
    ck_assert_str_eq(policy->git_dir, scratch("a/.git"));
    ck_assert_uint_eq(policy->tracked_secrets.count, 5);
    ck_assert_str_eq(policy->tracked_secrets.items[0], scratch("a/.aws/config"));
    const char *denied[] = {"a/.env.test", "a/.aws/config", "a/.aws/sub/k", "a/.aws/z",
                            "a/x*/.env"};
    const char *hidden[] = {"a/.env", "a/.aws/credentials", "a/.aws/sub/other", "a/xy/.env"};
    for (size_t i = 0; i < ARRAY_SIZE(denied); i++)
        expect(denied[i], "deny");
    for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
        expect(hidden[i], "hide");
}
END_TEST

START_TEST(what_makes_git_run_code_is_read_only_even_before_it_exists)
{
    shell(REPOSITORY(
        "a") "cd a && git config include.path ../shared.cfg && "
             "printf '[includeIf \"onbranch:x]\"] path = \"sub dir/more\" # c\\r\\n' >shared.cfg "
             "&& "
             "mkdir 'sub dir' && printf '[Core]\\nHooksPath=tools/\\\\\\nhooks' >'sub dir/more' && "
             "git config --global core.hooksPath .husky/_ && ln -s ../../check.sh "
             ".git/hooks/pre-commit");
    use_builtin("a");
    const char *fixed[] = {"a/.git/config",
                           "a/.git/config.lock",
                           "a/shared.cfg.lock",
                           "a/.git/modules/m/config.lock",
                           "a/.git/hooks/new",
                           "a/.git/commondir",
                           "a/.git/config.worktree",
                           "a/shared.cfg",
                           "a/sub dir/more",
                           "a/tools/hooks/x",
                           "a/.husky/pre-commit",
                           "a/check.sh",
                           "a/HEAD",
                           "a/.git/modules/m/config",
                           "a/.git/modules/m/n/hooks/x"};
    const char *open[] = {"a/.git/index", "a/.git/refs/heads/config", "a/.git/objects/ab/cd",
                          "a/tools/x", "a/.git/worktrees/new/commondir"};
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        ck_assert_msg(strcmp(level_at(fixed[i], 0), "read-only") == 0, "%s", fixed[i]);
    for (size_t i = 0; i < ARRAY_SIZE(open); i++)
        ck_assert_msg(strcmp(level_at(open[i], 0), "write") == 0, "%s", open[i]);
    ck_assert(verdict_at("a/.git/").pinned && verdict_at("a/tools").above_rule);
    ck_assert(verdict_at("a/.git/modules/m").above_rule);
}
END_TEST

START_TEST(a_linked_worktree_gets_its_git_directory_and_not_the_main_worktree)
{
    shell(REPOSITORY("a") "git -C a worktree add -q ../w && git -C a worktree add -q in");
    struct policy *policy = use_builtin("w");
    ck_assert_uint_eq(policy->mount_count, 2);
    ck_assert(policy->mounts[0].draft && policy->mounts[1].draft);
    expect("a/.git/objects/x", "write");
    expect("a/.git/worktrees/w/index", "write");
    expect("a/.git/worktrees/w/commondir", "read-only");
    expect("a/.git/worktrees/in/commondir", "read-only");
    expect("a/.git/hooks/x", "read-only");
    expect("w/.git", "read-only");
    expect("a/f", "deny");
    use_builtin("a");
    expect("a/in/.git", "read-only");
    expect("a/.git/worktrees/w/gitdir", "read-only");
}
END_TEST

START_TEST(submodules_are_protected_like_their_parent)
{
    shell(REPOSITORY("a")
              REPOSITORY("b") "touch b/.env && git -C b add . && git -C b commit -qm e && "
                              "git -C a submodule -q add ../b libs/m && " REPOSITORY(
                                  "a/own") "git -C a add own 2>/dev/null");
    use_builtin("a");
    expect("a/libs/m/.git", "read-only");
    expect("a/libs/m/.env", "deny");
    expect("a/libs/m/f", "write");
    expect("a/.git/modules/libs/m/config", "read-only");
    expect("a/.git/modules/libs/m/refs/heads/config", "write");
    expect("a/own/.git/hooks/x", "read-only");
    ck_assert(verdict_at("a/.git/modules/libs/").pinned);
    use_builtin("a/libs/m");
    expect("a/.git/modules/libs/m/index", "write");
    expect("a/.git/modules/libs/m/hooks/x", "read-only");
    expect("a/.git/index", "deny");
}
END_TEST

static const char *const forgeries[] = {
    "echo 'gitdir: ../a/.git' >b/.git",
    "ln -s ../a/.git b/.git",
    "git -C a worktree add -q ../w && cp w/.git b/",
    "mkdir b/.git && echo ../../a/.git >b/.git/commondir && echo $PWD/b/.git >b/.git/gitdir",
};

START_TEST(a_forged_git_file_mounts_nothing_more)
{
    shell(REPOSITORY("a") "true");
    shell(forgeries[_i]);
    ck_assert_uint_eq(use_builtin("b")->mount_count, 1);
    expect("a/.git/HEAD", "deny");
}
END_TEST

static const char *const damages[] = {
    "rm index && mkfifo index",
    "truncate -s 70 index",
    "printf 'DIRC\\0\\0\\0\\2\\377\\377\\377\\377' >index && truncate -s 1T index",
    "ln -sf /dev/zero index",
    "rm HEAD && mkdir -p modules/m && mkfifo modules/m/config && ln -s .. modules/up",
};

START_TEST(a_damaged_git_directory_loosens_nothing)
{
    shell(REPOSITORY("a") "touch a/f && git -C a add f");
    autofree char *command = text_format("cd a/.git && %s", damages[_i]);
    shell(command);
    use_builtin("a");
    expect("a/.env", "hide");
    expect("a/.git/config", "read-only");
}
END_TEST

START_TEST(includes_without_end_fail_the_load)
{
    shell(REPOSITORY("a") "for i in 1 2 3 4 5; do echo [include]path=config; done >>a/.git/config");
    struct error err;
    ck_assert(!policy_builtin("a", NULL, &err));
    expect_text(err.message, "too many");
}
END_TEST

START_TEST(it_stays_current_through_commits_until_its_protections_change)
{
    shell(REPOSITORY("a") "true");
    struct policy *policy = use_builtin("a");
    shell("cd a && touch f .env && git add f && git commit -qm f && git gc -q && git config a.b c");
    ck_assert(policy_is_current(policy));
    const char *changes[] = {"git -C a add .env", "git -C a config core.hooksPath h",
                             "git -C a worktree add -q ../w"};
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        shell(changes[i]);
        ck_assert(!policy_is_current(policy));
        ck_assert(policy_is_current(policy = use_builtin("a")));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    use_scratch(tests);
    tcase_add_test(tests, the_root_is_the_worktree_but_never_home_or_the_root_directory);
    tcase_add_test(tests, secrets_are_hidden_except_in_installed_packages);
    tcase_add_loop_test(tests, a_tracked_secret_is_denied_instead_of_hidden, 0,
                        ARRAY_SIZE(index_kinds));
    tcase_add_test(tests, what_makes_git_run_code_is_read_only_even_before_it_exists);
    tcase_add_test(tests, a_linked_worktree_gets_its_git_directory_and_not_the_main_worktree);
    tcase_add_test(tests, submodules_are_protected_like_their_parent);
    tcase_add_loop_test(tests, a_forged_git_file_mounts_nothing_more, 0, ARRAY_SIZE(forgeries));
    tcase_add_loop_test(tests, a_damaged_git_directory_loosens_nothing, 0, ARRAY_SIZE(damages));
    tcase_add_test(tests, includes_without_end_fail_the_load);
    tcase_add_test(tests, it_stays_current_through_commits_until_its_protections_change);
}
