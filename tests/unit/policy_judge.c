#include <pthread.h>
#include <stdio.h>

#include "base/text.h"
#include "unit/policy_fixture.h"

#define MOUNTS "mounts: {/a: {source: a, access: write}, /b: {source: b, access: write}}\n"

START_TEST(the_default_profile_has_every_mount_and_nothing_else)
{
    use_policy("mounts: {/a: {source: a, access: write}, /x/y/b: {source: b}}");
    expect("/a/f", "write");
    expect("/x/y/b/f", "read-only");
    expect("/x/y/", "passage");
    expect("/x/other", "deny");
    expect("/etc/passwd", "deny");
    expect_text(reason_at("/x/y/b/f", true), "not allowed: mount /x/y/b is read-only");
    expect_text(reason_at("/etc/passwd", false), "in no mount");
}
END_TEST

START_TEST(a_mount_outside_the_allowlist_is_denied_by_name)
{
    use_policy(MOUNTS "profiles: {p: {allow: [/a]}, empty: {allow: }}");
    expect("/a/f", "write");
    expect("/b/", "deny");
    ck_assert_str_eq(reason_at("/b/secret.txt", false),
                     "not allowed: session agent may not use mount /b");
    use_judge((struct judge_settings){.profile = "empty"});
    expect("/a/f", "deny");
    expect("/", "passage");
}
END_TEST

START_TEST(the_deepest_entry_decides_and_directories_above_it_can_be_entered)
{
    use_policy(MOUNTS
               "profiles: {p: {allow: {/a: read, /a/n: write, /a/n/r: read, /b/x/y: read}}}");
    expect("/a/f", "read-only");
    expect("/a/n/f", "write");
    expect("/a/n/r/f", "read-only");
    expect("/b/x/", "passage");
    expect("/b/x", "deny");
    expect("/b/x/z", "deny");
    expect("/b/x/y/f", "read-only");
    expect_text(reason_at("/a/n/r/f", true), "may only read /a/n/r");
    expect_text(reason_at("/b/x/z", false), "only other parts of mount /b");
}
END_TEST

START_TEST(a_list_entry_opens_one_directory_and_nothing_in_it)
{
    use_policy(MOUNTS "profiles: {p: {allow: {/a: write, /a/s: list, /b/x/y: list}}}");
    expect("/a/s/", "passage");
    expect("/a/s/f", "deny");
    expect("/b/x/", "passage");
    expect("/b/x/y/", "passage");
    expect("/b/x/y", "deny");
    expect("/b/x/y/z/", "deny");
    expect_text(reason_at("/b/x/y/", false), "may list it");
    struct policy_allow allow = {"/a", ACCESS_WRITE};
    use_judge((struct judge_settings){.narrowed = true, .allow = &allow, .allow_count = 1});
    expect("/a/s/", "passage");
    expect("/b/", "deny");
}
END_TEST

START_TEST(a_sessions_own_allowlist_only_narrows)
{
    use_policy(MOUNTS "profiles: {p: {allow: {/a: read, /a/n: write}}}");
    struct policy_allow allow[] = {
        {"/a/n", ACCESS_READ}, {"/a/m", ACCESS_WRITE}, {"/b", ACCESS_WRITE}};
    use_judge((struct judge_settings){.narrowed = true, .allow = allow, .allow_count = 3});
    expect("/a/n/f", "read-only");
    expect("/a/m/f", "read-only");
    expect("/a/f", "deny");
    expect("/b/", "deny");
    use_judge((struct judge_settings){.narrowed = true});
    expect("/a/", "deny");
}
END_TEST

START_TEST(a_nested_mount_has_its_own_access_and_stays_in_place)
{
    use_policy("mounts: {/a: {source: a}, /a/x/b: {source: b, access: write}, /a-b: {source: b}}\n"
               "profiles: {all: {}, inner: {allow: [/a/x/b]}}");
    expect("/a/x/f", "read-only");
    expect("/a/x/b/f", "write");
    ck_assert(verdict_at("/a/x/").immovable && !verdict_at("/a/y/").immovable);
    ck_assert_str_eq(level_at("/a/x/B/f", JUDGE_FOLD), "deny");
    use_judge((struct judge_settings){.profile = "inner"});
    expect("/a/x/", "passage");
    expect("/a/x/f", "deny");
    expect("/a/x/b/f", "write");
}
END_TEST

START_TEST(the_strictest_rule_wins_and_an_exception_stays_in_its_list)
{
    use_policy(MOUNTS
               "rules: {hide: ['.env*', '!.env.example'], deny: [/a/s/, '!/a/s/open'],\n"
               "  read-only: ['*.example', etc/conf], ask: [/a/d/]}\n"
               "profiles: {p: {rules: {hide: ['*.sql', '!.env'], deny: ['!/a/s/']}}, q: {}}");
    expect("/a/x/.env", "hide");
    expect("/a/.env.d/f", "hide");
    expect("/a/.env.example", "read-only");
    expect("/a/s/open", "deny");
    expect("/a/s", "write");
    expect("/b/deep/etc/conf", "read-only");
    expect("/a/d/f", "ask");
    expect("/a/d/x.example", "read-only");
    expect("/a/x.sql", "hide");
    expect("/a/.sbxfs-apply-1/", "hide");
    expect_text(reason_at("/a/s/open", false), "denied by the rule \"/a/s/\"");
    use_judge((struct judge_settings){.profile = "q"});
    expect("/a/x.sql", "write");
}
END_TEST

START_TEST(an_approval_lifts_only_ask_and_only_on_its_path)
{
    use_policy(MOUNTS "rules: {ask: [/a/d/], read-only: [/a/d/fixed]}");
    const char *approved[] = {"/a/d/one", "/a/d/fixed", "/a/d/sub"};
    use_judge((struct judge_settings){.approved = {approved, 3}});
    expect("/a/d/one", "write");
    expect("/a/d/sub/f", "write");
    expect("/a/d/two", "ask");
    expect("/a/d/fixed", "read-only");
    expect_text(reason_at("/a/d/two", true), "sbxfs request /a/d/two");
    expect_text(reason_at("/a/d/it's a;b", true), "`sbxfs request '/a/d/it'\\''s a;b'`");
    expect_text(reason_at("/a/d/one", true), "approved");
}
END_TEST

START_TEST(rules_and_allowlists_fold_case_only_where_the_source_does)
{
    use_policy(MOUNTS "rules: {hide: [.ssh, 'K*.[p]em', Größe, MAẞ]}\n"
                      "profiles: {p: {allow: {/a: write, /a/ro: read}}}");
    const char *same[] = {"/a/.SSH",       "/a/.ssh. ",        "/a/.\u017fsh", "/a/.\u00dfh",
                          "/a/.s\u200csh", "/a/\u212aey.PEM",  "/a/grÖße",     "/a/maß",
                          "/a/.s\u2065sh", "/a/.s\U000e0fffsh"};
    for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
        ck_assert_str_eq(level_at(same[i], JUDGE_FOLD), "hide");
        expect(same[i], "write");
    }
    ck_assert_str_eq(level_at("/a/.s\u00e9sh", JUDGE_FOLD), "write");
    ck_assert_str_eq(level_at("/a/RO/f", JUDGE_FOLD), "read-only");
    expect("/a/RO/f", "write");
}
END_TEST

START_TEST(directories_share_a_state_unless_the_policy_tells_them_apart)
{
    use_policy(MOUNTS "rules: {hide: [.env, /a/conf/key, 'x/**/y']}");
    ck_assert_ptr_eq(state_at("/a/one/"), state_at("/b/two/three/"));
    ck_assert_ptr_ne(state_at("/a/one/"), state_at("/a/conf/"));
    ck_assert_ptr_eq(state_at("/a/conf/sub/"), state_at("/a/one/"));
    ck_assert_ptr_eq(state_at("/a/x/"), state_at("/b/x/z/x/"));
    ck_assert_ptr_ne(state_at("/a/x/"), state_at("/a/one/"));
}
END_TEST

START_TEST(only_a_name_that_a_rule_spells_out_is_above_a_rule)
{
    use_policy(MOUNTS "rules: {deny: [/a/conf/key, '/a/*/token', '*.pem', '!/a/free/x.pem']}");
    ck_assert(verdict_at("/a/conf").above_rule);
    ck_assert(!verdict_at("/a/other").above_rule);
    ck_assert(!verdict_at("/a/free").above_rule);
}
END_TEST

START_TEST(a_rule_through_a_symlink_covers_the_target_and_makes_the_link_immovable)
{
    shell("mkdir a/real b/dir && ln -s real/f a/link && ln -s ../b/dir a/dir && "
          "ln -s /b/abs a/abs && ln -s \"$PWD/b/host\" a/host && ln -s loop a/loop && "
          "ln -s real/g a/free");
    use_policy(MOUNTS "rules: {hide: [/a/link, /a/abs, /a/host, /a/loop, '/a/dir/*.key', g, "
                      "'!/a/free', '!/a/real/f']}");
    expect("/a/real/f", "hide");
    expect("/a/real/g", "hide");
    expect("/a/real/other", "write");
    expect("/b/abs", "hide");
    expect("/b/host", "hide");
    expect("/b/dir/x.key", "hide");
    expect("/b/dir/x.txt", "write");
    ck_assert(verdict_at("/a/dir").immovable);
}
END_TEST

START_TEST(the_policy_credentials_and_state_are_protected_inside_a_source)
{
    shell("mkdir a/keys && ln -s a/keys keys");
    use_policy("mounts: {/w: {source: ., access: write}, /d: {source: b}, /dev: {source: /dev}}\n"
               "credentials: {c: {file: keys/token, env: T}}");
    expect("/w/policy.yaml", "read-only");
    expect("/w/a/keys/token", "hide");
    expect("/w/a/keys/other", "write");
    expect("/w/state/", "hide");
    expect("/w/home/.local/state/sbxfs/", "hide");
    expect("/dev/shm/sbxfs-0-1/", "hide");
    expect("/dev/shm/other", "read-only");
    const char *immovable[] = {"/w/a/", "/w/a/keys/", "/w/keys", "/w/b/", "/w/home/.local/"};
    for (size_t i = 0; i < ARRAY_SIZE(immovable); i++)
        ck_assert_msg(verdict_at(immovable[i]).immovable, "%s", immovable[i]);
    expect_text(reason_at("/w/policy.yaml", true), "the policy file is protected");
}
END_TEST

START_TEST(an_extra_path_replaces_the_mounts_but_not_the_rules)
{
    use_builtin("a");
    struct policy_mount extra = {"/h", MOUNT_DIR, scratch("home"), .access = ACCESS_WRITE};
    use_judge((struct judge_settings){.extra = &extra});
    expect("/h/f", "write");
    expect("/h/.ssh/", "hide");
    expect("/h/.gitconfig", "read-only");
    expect("/h/.local/state/sbxfs/", "hide");
    expect("a/f", "deny");
    extra.source = scratch("state/workspace");
    use_judge((struct judge_settings){.extra = &extra});
    expect("/h/f", "deny");
}
END_TEST

/* A matcher that backtracks would not end. */
START_TEST(many_stars_match_without_backtracking)
{
    autobuffer struct buffer text = {0}, path = {0};
    buffer_puts(&text, MOUNTS "rules: {hide: ['");
    for (int i = 0; i < 100; i++)
        buffer_puts(&text, "*a");
    buffer_puts(&text, "b', '");
    for (int i = 0; i < 100; i++)
        buffer_puts(&text, "**/a/");
    buffer_puts(&text, "b']}");
    use_policy(text.data);
    for (int i = 0; i < 200; i++)
        buffer_puts(&path, "/a");
    for (int i = 0; i < 200; i++)
        buffer_puts(&path, "a");
    expect(path.data, "write");
    buffer_puts(&path, "b");
    expect(path.data, "hide");
}
END_TEST

enum {
    DIRECTORIES = 2000
};

static void *collect_states(void *context)
{
    struct judge *judge = context;
    const struct judge_state **states = calloc(DIRECTORIES, sizeof(void *)), *mount = NULL;
    struct verdict verdict;
    int result = judge_step(judge, judge_root(judge), "a", JUDGE_DIR, &verdict, &mount);
    for (int i = 0; i < DIRECTORIES && result == 0; i++) {
        char name[16];
        snprintf(name, sizeof name, "d%d", i);
        result = judge_step(judge, mount, name, JUDGE_DIR, &verdict, &states[i]);
    }
    return states;
}

START_TEST(threads_get_the_same_states)
{
    autobuffer struct buffer text = {0};
    buffer_puts(&text, MOUNTS "rules:\n  deny:\n");
    for (int i = 0; i < DIRECTORIES; i++)
        buffer_printf(&text, "  - /a/d%d/key\n", i);
    use_policy(text.data);
    struct judge *judge = use_judge((struct judge_settings){0});
    pthread_t threads[4];
    const void **states[4];
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, collect_states, judge), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], (void **)&states[i]);
    ck_assert(states[0][DIRECTORIES - 1] && states[0][0] != states[0][1]);
    for (int i = 3; i >= 0; i--) {
        ck_assert(memcmp(states[0], states[i], DIRECTORIES * sizeof(void *)) == 0);
        free(states[i]);
    }
    expect("/a/d1999/key", "deny");
}
END_TEST

/* Filling 32 MiB with states takes ten times as long under sanitizers. */
#ifndef SANITIZED
START_TEST(past_the_limit_on_states_a_step_fails_and_known_states_still_work)
{
    enum {
        BITS = 14
    };
    autobuffer struct buffer text = {0};
    buffer_puts(&text, MOUNTS "rules:\n  deny:\n");
    for (int bit = 0; bit < BITS; bit++)
        for (int i = 0; i < 200; i++)
            buffer_printf(&text, "  - '*%c*/**/[%d]/key'\n", 'A' + bit, i);
    for (int bit = 0; bit < BITS; bit++)
        for (int i = 0; i < 100; i++)
            buffer_printf(&text, "  - '*%c*[z%d]/key'\n", 'A' + bit, i);
    use_policy(text.data);
    struct judge *judge = use_judge((struct judge_settings){0});
    const struct judge_state *mount = state_at("/a/"), *child;
    struct verdict verdict;
    int result = 0;
    for (unsigned set = 1U << BITS; --set && result == 0;) {
        char name[BITS + 2] = {0}, *end = name;
        for (int bit = 0; bit < BITS; bit++)
            if (set >> bit & 1)
                *end++ = (char)('A' + bit);
        *end = 'z';
        result = judge_step(judge, mount, name, JUDGE_DIR, &verdict, &child);
    }
    ck_assert_int_eq(result, -ENOMEM);
    expect("/a/plain/f", "write");
    ck_assert_int_eq(judge_path(judge, "/a/Az/key", 0).level, VERDICT_DENY);
}
END_TEST
#endif

void add_tests(TCase *tests)
{
    use_scratch(tests);
    tcase_add_test(tests, the_default_profile_has_every_mount_and_nothing_else);
    tcase_add_test(tests, a_mount_outside_the_allowlist_is_denied_by_name);
    tcase_add_test(tests, the_deepest_entry_decides_and_directories_above_it_can_be_entered);
    tcase_add_test(tests, a_list_entry_opens_one_directory_and_nothing_in_it);
    tcase_add_test(tests, a_sessions_own_allowlist_only_narrows);
    tcase_add_test(tests, a_nested_mount_has_its_own_access_and_stays_in_place);
    tcase_add_test(tests, the_strictest_rule_wins_and_an_exception_stays_in_its_list);
    tcase_add_test(tests, an_approval_lifts_only_ask_and_only_on_its_path);
    tcase_add_test(tests, rules_and_allowlists_fold_case_only_where_the_source_does);
    tcase_add_test(tests, directories_share_a_state_unless_the_policy_tells_them_apart);
    tcase_add_test(tests, only_a_name_that_a_rule_spells_out_is_above_a_rule);
    tcase_add_test(tests, a_rule_through_a_symlink_covers_the_target_and_makes_the_link_immovable);
    tcase_add_test(tests, the_policy_credentials_and_state_are_protected_inside_a_source);
    tcase_add_test(tests, an_extra_path_replaces_the_mounts_but_not_the_rules);
    tcase_add_test(tests, many_stars_match_without_backtracking);
    tcase_add_test(tests, threads_get_the_same_states);
#ifndef SANITIZED
    tcase_add_test(tests, past_the_limit_on_states_a_step_fails_and_known_states_still_work);
#endif
}
