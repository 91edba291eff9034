#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "base/wire.h"
#include "policy/builtin/placeholder.h"
#include "policy/parse/loader.h"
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

static int open_in_a(void *context, const char *name)
{
    (void)context;
    autofree char *path = text_format("a/.git/%s", name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* The size of the placeholder for a file of repository a, or -1 if it has none. */
static off_t placeholder_size(struct policy *policy, const char *path)
{
    const struct policy_placeholder *found = placeholder_find(policy, scratch(path));
    struct stat st;
    return found && placeholder_stat(policy, found, open_in_a, NULL, &st) == 0 ? st.st_size : -1;
}

START_TEST(a_tracked_secret_stays_hidden_and_gets_a_placeholder)
{
    autofree char *command =
        text_format("cd a && %s && mkdir -p .aws/sub 'x*' many && (cd many && seq -f 'file-%%060g' "
                    "3000 | xargs touch) && "
                    "touch .env.test .aws/config .aws/sub/k .aws/z 'x*/.env' && git add . && "
                    "touch new && git add -N new",
                    index_kinds[_i]);
    shell(command);
    struct policy *policy = use_builtin("a");
    const char *tracked[] = {"a/.env.test", "a/.aws/config", "a/.aws/sub/k", "a/.aws/z",
                             "a/x*/.env"};
    for (size_t i = 0; i < ARRAY_SIZE(tracked); i++) {
        expect(tracked[i], "hide");
        ck_assert_int_eq(placeholder_size(policy, tracked[i]), 0);
    }
    ck_assert(placeholder_find(policy, scratch("a/.aws"))->is_dir);
    ck_assert(placeholder_find(policy, scratch("a/.aws/sub"))->is_dir);
    ck_assert_uint_eq(policy->placeholder_count, ARRAY_SIZE(tracked) + 2);

    /* In a split index these changes are bitmaps with runs, in the first part. */
    shell("cd a && git config splitIndex.maxPercentChange 100 && echo 123 >'x*/.env' && "
          "echo 1 >.aws/z && git add 'x*' .aws/z && git rm -qrf --cached many .aws/config && "
          "git update-index --skip-worktree .env.test && echo 123456 >'x*/.env'");
    const off_t sizes[] = {-1, -1, 0, 2, 4};
    for (size_t i = 0; i < ARRAY_SIZE(tracked); i++)
        ck_assert_int_eq(placeholder_size(policy, tracked[i]), sizes[i]);
}
END_TEST

/* What a session can leave in repository a, and then what only the owner can put there. */
static const struct {
    const char *by_session, *hidden;
} lures[] = {
    {"git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),x/.ssh", "mkdir x/.ssh"},
    {"git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),.env", "ln -s x .env"},
    {"mkdir -p .git/worktrees/w && ln -s ../../../.env .git/worktrees/w/commondir",
     "echo PIN=4711 >.env"},
    {"mkdir -p .git/worktrees/w && ln -s ../../../../b/private .git/worktrees/w/commondir",
     "echo PIN=4711 >../b/private"},
    {"ln -s ../.ssh .git/worktrees", "mkdir -p .ssh/name"},
    {"git -C own config include.path ../../.env", "printf '[core]\\nhooksPath=x' >.env"},
    {"git -C own config include.path ../../.env", "ln -s x/file .env"},
    {"git -C own config core.hooksPath ../.aws", "mkdir .aws && ln -s ../x/file .aws/link"},
    {"ln -s ../../../b/.git/index own/.git/index",
     "cd ../b && git init -q && touch .env.name && git add ."},
};

START_TEST(no_git_file_that_a_session_writes_makes_the_policy_depend_on_a_hidden_one)
{
    shell(REPOSITORY("a") REPOSITORY("a/own") "cd a && mkdir x && git add own 2>/dev/null && "
                                              "rm -f own/.git/index");
    autofree char *lure = text_format("cd a && %s", lures[_i].by_session);
    autofree char *hide = text_format("cd a && %s", lures[_i].hidden);
    autobuffer struct buffer without = {0}, with = {0};
    shell(lure);
    policy_encode(policy_data(use_builtin("a")), &without);
    shell(hide);
    policy_encode(policy_data(use_builtin("a")), &with);
    ck_assert_uint_eq(with.length, without.length);
    ck_assert(memcmp(with.data, without.data, with.length) == 0);
    expect("a/own/.git/config", "read-only");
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
    ck_assert(verdict_at("a/.git/").immovable && verdict_at("a/tools").above_rule);
    ck_assert(verdict_at("a/.git/modules/m").above_rule);
}
END_TEST

/* A setting, what it protects in repository a, and what it must leave writable. */
static const struct {
    const char *key, *value, *fixed, *open;
} settings[] = {
    {"hook.lint.command", "./tools/lint --fix src/a.c", "tools/lint", "src/a.c"},
    {"hook.lint.command", "tools/lint", ".git/tools/lint", "tools/other"},
    {"hook.lint.command", "CI=a/b env -i python3.11 -u 'my lint.py' src", "my lint.py", "a/b"},
    {"hook.lint.command", "lint a/b 2>&1 >logs/x && bash -eo pipefail check", "check", "logs/x"},
    {"hook.lint.command", "sh -c 'cd tools; timeout 5 ./lint' x/y", "tools/lint", "x/y"},
    {"hook.lint.command", "\"$(git rev-parse --show-toplevel)\"/lint $x/y", "lint", "y"},
    {"hook.lint.command", "if [ \"`./ask`\" ]; then node .; fi", "ask", "src/a.c"},
    {"hook.lint.command", "python3 -m pytest tests/a.py; . ${HOME}/../a/env", "env", "pytest"},
    {"hook.lint.command", "./link", "target", "src/a.c"},
    {"core.hooksPath", ":(optional)tools/hooks", "tools/hooks/pre-commit", "tools/other"},
    {"core.hooksPath", ":(optional)hooks", ":(optional)hooks/pre-commit", "other"},
    {"core.hooksPath", ":(optional)~/../a/hooks", "hooks/pre-commit", "other"},
    {"core.hooksPath", "~root/../$PWD/hooks", "hooks/pre-commit", "other"},
    {"core.hooksPath", "tools", ".git/tools/post-receive", ".git/index"},
    {"include.path", ":(optional)../more", "more", "other"},
    {"core.fsmonitor", ":(optional)tools/watch", "tools/watch", "tools/other"},
    {"filter.a.clean", "sed -f tools/clean.sed %f", "tools/clean.sed", "%f"},
    {"diff.a.textconv", "tools/show", "tools/show", "tools/other"},
    {"merge.a.driver", "perl merge.pl %O %A %B", "merge.pl", "%O"},
    {"credential.https://a.invalid.helper", "!f() { ./token; }; f", "token", "f"},
    {"alias.t", "!./test a/b", "test", "a/b"},
    {"gpg.ssh.program", "my tools/sign", "my tools/sign", "tools/sign"},
    {"init.templateDir", "template", "template/hooks/pre-commit", "other"},
    {"submodule.m.gitdir", "kept/m", "kept/m/config", "kept/m/index"},
};

START_TEST(the_code_that_a_setting_names_is_read_only)
{
    shell(REPOSITORY("a") "ln -s target a/link");
    setenv("KEY", settings[_i].key, 1);
    setenv("VALUE", settings[_i].value, 1);
    shell("cd a && git config \"$KEY\" \"$(printf %s \"$VALUE\" | sed \"s|[$]PWD|$PWD|\")\"");
    use_builtin("a");
    autofree char *fixed = text_format("a/%s", settings[_i].fixed);
    autofree char *open = text_format("a/%s", settings[_i].open);
    expect(fixed, "read-only");
    expect(open, "write");
}
END_TEST

START_TEST(global_settings_protect_their_code_outside_a_repository_too)
{
    shell("git config --global hook.a.command $PWD/a/hook && git config --global alias.a b/c && "
          "git config --global core.hooksPath $PWD/a/hooks && git config --global core.pager ./p");
    use_builtin("a");
    expect("a/hook", "read-only");
    expect("a/hooks/pre-commit", "read-only");
    expect("a/p", "write");
    shell(REPOSITORY("a") "true");
    use_builtin("a");
    expect("a/p", "read-only");
    expect("a/b/c", "write");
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
    const struct policy *policy = use_builtin("a");
    expect("a/libs/m/.git", "read-only");
    expect("a/libs/m/.env", "hide");
    ck_assert_str_eq(placeholder_find(policy, scratch("a/libs/m/.env"))->git_dir,
                     scratch("a/.git/modules/libs/m"));
    expect("a/libs/m/f", "write");
    expect("a/.git/modules/libs/m/config", "read-only");
    expect("a/.git/modules/libs/m/refs/heads/config", "write");
    expect("a/own/.git/hooks/x", "read-only");
    ck_assert(verdict_at("a/.git/modules/libs/").immovable);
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

/* Writes each character of `fields` as that digit's number, and "t" as the next text. */
static void put_fields(struct buffer *out, const char *fields, const char *const *texts)
{
    for (; *fields; fields++)
        if (*fields == 't')
            wire_put_text(out, *texts++);
        else
            wire_put_number(out, (uint64_t)(*fields - '0'));
}
#define PUT(out, fields, ...) put_fields(out, fields, (const char *[]){__VA_ARGS__})

START_TEST(a_snapshot_of_an_older_format_is_read_and_due_for_a_reload)
{
    static const char *const magic[] = {"sbxfs policy snapshot 1", "sbxfs policy snapshot 2",
                                        "sbxfs policy snapshot 3"};
    /* Tracked secrets; placeholders; placeholders and the profile's draft keys. */
    static const char *const middle[] = {"t1t", "0", "000"};
    const char *dir = scratch("");
    autobuffer struct buffer old = {0};
    PUT(&old, "t1t", magic[_i], dir);
    PUT(&old, "1t0t0201000", dir, dir);                  /* a writable mount */
    PUT(&old, "1t101t00000000000000000", "default", ""); /* a profile */
    PUT(&old, "00111t00", "default");                    /* credentials to audit */
    PUT(&old, middle[_i], ".git", ".env");
    PUT(&old, "tt1tt500000t", dir, "", ".env", "", ""); /* a rule, and no stamps */

    struct error err;
    struct policy *restored = policy_restore(old.data, old.length, &err);
    ck_assert_msg(restored, "%s", err.message);
    ck_assert_str_eq(restored->mounts[0].source, dir);
    ck_assert(restored->mounts[0].builtin);
    size_t count;
    const struct policy_rule *rule = policy_rules(policy_data(restored), &count);
    ck_assert(count == 1 && rule->level == VERDICT_HIDE && strcmp(rule->pattern, ".env") == 0);
    ck_assert(!policy_is_current(restored));
    policy_unref(restored);
}
END_TEST

void add_tests(TCase *tests)
{
    use_scratch(tests);
    tcase_add_test(tests, the_root_is_the_worktree_but_never_home_or_the_root_directory);
    tcase_add_test(tests, secrets_are_hidden_except_in_installed_packages);
    tcase_add_loop_test(tests, a_tracked_secret_stays_hidden_and_gets_a_placeholder, 0,
                        ARRAY_SIZE(index_kinds));
    tcase_add_loop_test(tests,
                        no_git_file_that_a_session_writes_makes_the_policy_depend_on_a_hidden_one,
                        0, ARRAY_SIZE(lures));
    tcase_add_test(tests, what_makes_git_run_code_is_read_only_even_before_it_exists);
    tcase_add_loop_test(tests, the_code_that_a_setting_names_is_read_only, 0, ARRAY_SIZE(settings));
    tcase_add_test(tests, global_settings_protect_their_code_outside_a_repository_too);
    tcase_add_test(tests, a_linked_worktree_gets_its_git_directory_and_not_the_main_worktree);
    tcase_add_test(tests, submodules_are_protected_like_their_parent);
    tcase_add_loop_test(tests, a_forged_git_file_mounts_nothing_more, 0, ARRAY_SIZE(forgeries));
    tcase_add_loop_test(tests, a_damaged_git_directory_loosens_nothing, 0, ARRAY_SIZE(damages));
    tcase_add_test(tests, includes_without_end_fail_the_load);
    tcase_add_test(tests, it_stays_current_through_commits_until_its_protections_change);
    tcase_add_loop_test(tests, a_snapshot_of_an_older_format_is_read_and_due_for_a_reload, 0, 3);
}
