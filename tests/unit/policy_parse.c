#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/wire.h"
#include "unit/policy_fixture.h"

#define MOUNT "mounts: {/a: {source: a}}\n"

static void expect_error(const char *text, const char *start)
{
    struct error err;
    ck_assert_msg(!try_policy(text, &err), "accepted: %.200s", text);
    ck_assert_msg(text_starts_with(err.message, "policy.yaml:"), "%s", err.message);
    const char *rest = err.message + strlen("policy.yaml:");
    ck_assert_msg(*start == ' ' ? strstr(rest, start) != NULL : text_starts_with(rest, start),
                  "expected \"%s\", got \"%s\"", start, rest);
}

START_TEST(every_key_reaches_the_policy)
{
    shell("touch home/one");
    const struct policy *policy = use_policy(
        "version: 1\n"
        "mounts:\n"
        "  /z: {source: ./a/../b/, io: checked, cache: none}\n"
        "  ~/one: {source: ~/one, access: write, draft: false}\n"
        "  /m: {type: memory, size: 256M}\n"
        "  /p//q/: {type: private, size: 1G}\n"
        "system: [/usr]\n"
        "credentials: {forge: {file: ~/token, env: TOKEN}}\n"
        "profiles:\n"
        "  r: {allow: {/z: read}, exec: true, user: nobody, env: {pass: [CI], set: {A: b=c}},\n"
        "      network: ['*.example.com:443'], credentials: [forge], pin: true,\n"
        "      limits: {timeout: 10m, memory: 2G, processes: 512, disk: 5G}}\n"
        "  s:\n"
        "boxes: {max: 3, idle: 90, profiles: [r], shared-only: true}\n"
        "audit: {reads: true}\n");
    const struct policy_mount *z = policy_find_mount(policy, "/z/f");
    ck_assert_str_eq(z->source, scratch("b"));
    ck_assert(z->access == ACCESS_READ && z->checked && z->uncached && z->draft && z->line == 3);
    const struct policy_mount *one = policy_find_mount(policy, scratch("home/one"));
    ck_assert(one->source_is_file && one->access == ACCESS_WRITE && !one->draft);
    ck_assert(policy_find_mount(policy, "/m")->size == 256 << 20);
    ck_assert(policy_find_mount(policy, "/p/q")->type == MOUNT_PRIVATE);
    ck_assert_str_eq(policy->system.items[0], "/usr");
    ck_assert_str_eq(policy->credentials[0].file, scratch("home/token"));
    const struct policy_profile *r = policy->profiles, *s = r + 1;
    ck_assert(r->exec && r->uid == 65534 && r->network.mode == NETWORK_LIST && !r->allows_all);
    ck_assert(r->pin && r->draft && !s->pin && !s->draft);
    ck_assert_str_eq(r->env_set.items[0], "A=b=c");
    ck_assert_str_eq(r->env_pass.items[0], "CI");
    ck_assert_str_eq(r->credentials.items[0], "forge");
    ck_assert(r->limits.timeout_ms == 600000 && r->limits.memory == 2ULL << 30 &&
              r->limits.processes == 512 && r->limits.disk == 5ULL << 30);
    ck_assert(s->allows_all && !s->exec && s->network.mode == NETWORK_NONE && !s->user);
    ck_assert(policy->boxes.max == 3 && policy->boxes.idle_ms == 90000 &&
              policy->boxes.profiles.count == 1 && policy->boxes.shared_only &&
              policy->audit_reads);
}
END_TEST

static const char *const mistakes[][2] = {
    {"", "1:1: a policy needs mounts"},
    {"mount: {}", "1:1: unknown key \"mount\"; did you mean \"mounts\"?"},
    {MOUNT "rules:\n  readonly: [x]", "3:3: unknown key \"readonly\"; did you mean \"read-only\"?"},
    {"mounts: {/a: {source: a, access: wirte}}", "1:34: unknown access \"wirte\"; did you mean"},
    {MOUNT "profiles: {p: {pin: true, draft: false}}", "2:34: only a draft can be pinned"},
    {MOUNT "rules: {}\nrules: {}", "3:1: repeated key \"rules\"; it is also on line 2"},
    {MOUNT "rules: {hide: x, Hide: y}", "2:18: repeated key \"Hide\""},
    {"mounts: {/a: {source: a}, /a/: {source: b}}", "1:27: repeated mount /a"},
    {"mounts: {/a: {source: gone}}", "1:23: cannot use /"},
    {"mounts: {/a: {source: /dev/null}}", "1:23: /dev/null is neither"},
    {"mounts: {/.sbx/x: {source: a}}", "1:10: nothing can be mounted at /.sbx/x"},
    {"mounts: {a: {source: a}}", "1:10: \"a\" is no workspace path"},
    {"mounts: {/a: {source: policy.yaml}, /a/b: {source: b}}", "1:37: mount /a/b cannot lie in"},
    {"mounts: {/a: {type: memory, size: lots}}", "1:35: size must be a size"},
    {"mounts: {/a: {type: memory, size: 99999999999T}}", "1:35: size is too large"},
    {"version: 2\nnovelty: 1", "1:10: version 2 needs a newer sbxfs"},
    {MOUNT "rules: {hide: [*.pem]}", " needs quotes"},
    {MOUNT "rules:\n  hide:\n  - !keep", "4:5: unknown tag !keep; a value that starts with !"},
    {MOUNT "rules: {hide: ['[a']}", "2:16: bad pattern \"[a\""},
    {MOUNT "rules: {hide: [./x]}", "2:16: bad pattern \"./x\""},
    {MOUNT "rules: {hide: [\"a\\0b\"]}", "2:16: text cannot hold a NUL"},
    {MOUNT "rules: {hide: [\u201c.env\u201d]}", "2:16: a curly quote"},
    {MOUNT "rules: {hide: [a,\u00a0b]}", "2:18: a no-break space"},
    {"version:\u00a01\n" MOUNT, " no-break space"},
    {"```yaml\n" MOUNT, " from Markdown"},
    {MOUNT "rules:\n  hide: .env, .netrc", "3:9: hide must be a list"},
    {MOUNT "rules:\n  hide: |\n    .env\n    .netrc\n", "3:9: hide must be a list"},
    {"mounts:\n\t/a: {source: a}", " indent with spaces"},
    {MOUNT "# caf\xe9\n", " save the file as UTF-8"},
    {MOUNT "---\n" MOUNT, "2:1: a second YAML document"},
    {MOUNT "profiles: {}", "2:11: profiles is empty"},
    {MOUNT "profiles: {-p: {}}", "2:12: bad name"},
    {MOUNT "profiles: {p: {allow: [/b]}}", "2:24: cannot allow /b: it is in no mount"},
    {MOUNT "profiles: {p: {credentials: [c]}}", "2:30: unknown credential \"c\""},
    {MOUNT "profiles: {p: {network: hots}}", "2:25: unknown network \"hots\"; did you mean \"host"},
    {MOUNT "profiles: {p: {network: ['https://a.b']}}", "2:26: bad host"},
    {MOUNT "profiles: {p: {user: no-such-user}}", "2:22: this machine has no user"},
    {MOUNT "profiles: {agent: }\nboxes: {profiles: [agnet]}", " did you mean \"agent\"?"},
    {MOUNT "system: [/]", "2:10: / as a system directory"},
    {"mounts: &m {/a: *m}", "1:17: unknown alias"},
};

START_TEST(a_mistake_gets_its_position_and_cause)
{
    for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
        expect_error(mistakes[i][0], mistakes[i][1]);
    shell("mkdir -p state/w");
    expect_error("mounts: {/a: {source: state/w}}", " part of sbxfs's state");
}
END_TEST

START_TEST(a_file_as_people_save_it_reads_like_a_clean_one)
{
    const char *forms[] = {
        "\xef\xbb\xbfmounts:\r\n  /a: {source: a, access: write}\r\n\r\nrules:\r\n  hide: x \r\n",
        "---\nMounts: {/a: {SOURCE: a, Access: Write}}\n\n\nRules: {Hide: [x]}\n...\n",
        ("{\"mounts\": {\"/a\": {\"source\": \"a\", \"access\": \"write\"}},\n"
         "\t\"rules\": {\"hide\": [\"x\"]}}"),
        "mounts: {/b: &w {source: b, access: write}, /a: {<<: *w, source: a}}\nrules: {hide: [x]}",
    };
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        ck_assert_str_eq(use_policy(forms[i])->mounts[0].source, scratch("a"));
        expect("/a/x", "hide");
        expect("/a/y", "write");
    }
}
END_TEST

START_TEST(an_alias_bomb_and_deep_nesting_are_refused)
{
    autobuffer struct buffer bomb = {0}, deep = {0}, chain = {0};
    buffer_puts(&bomb, "a0: &a0 [x, x]\n");
    buffer_puts(&chain, "a0: &a0 [x]\n");
    for (int i = 1; i < 30; i++)
        buffer_printf(&bomb, "a%d: &a%d [*a%d, *a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1,
                      i - 1);
    expect_error(bomb.data, " larger than 4 MiB with its aliases expanded");
    for (int i = 1; i < 40; i++)
        buffer_printf(&chain, "a%d: &a%d [*a%d]\n", i, i, i - 1);
    expect_error(chain.data, "32:12: nested deeper than 32");
    for (int i = 0; i < 1000000; i++)
        buffer_puts(&deep, "[");
    expect_error(deep.data, "1:33: nested deeper than 32");
}
END_TEST

static const struct {
    const char *head, *item;
    int most;
    const char *error;
} limits[] = {
    {MOUNT "rules:\n  hide:\n", "  - x#\n", POLICY_PATTERN_MAX,
     "10004:5: more than 10000 patterns"},
    {"mounts:\n", "  /m#: {type: memory}\n", POLICY_MOUNT_MAX, "258:3: more than 256 mounts"},
    {MOUNT "profiles:\n  p:\n    allow:\n", "    - /a/#\n", POLICY_ALLOW_MAX, " more than 10000"},
    {MOUNT "profiles:\n", "  p#:\n", 1024, " more than 1024 profiles"},
};

START_TEST(each_limit_admits_its_number_and_no_more)
{
    autobuffer struct buffer text = {0};
    const char *item = limits[_i].item, *mark = strchr(item, '#');
    buffer_puts(&text, limits[_i].head);
    for (int i = 0; i <= limits[_i].most; i++) {
        if (i == limits[_i].most)
            use_policy(text.data);
        buffer_printf(&text, "%.*s%d%s", (int)(mark - item), item, i, mark + 1);
    }
    expect_error(text.data, limits[_i].error);
}
END_TEST

START_TEST(only_a_regular_file_of_at_most_4_mib_is_read)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "%-*s", 4 << 20, MOUNT "#");
    use_policy(text.data);
    buffer_puts(&text, " ");
    expect_error(text.data, "1:1: larger than 4 MiB");
    shell("truncate -s 1T huge && mkfifo pipe");
    struct error err;
    ck_assert(!policy_load("huge", NULL, &err));
    expect_text(err.message, "larger than 4 MiB");
    ck_assert(!policy_load("pipe", NULL, &err));
    expect_text(err.message, "not a regular file");
}
END_TEST

START_TEST(a_policy_with_profiles_has_no_other)
{
    const struct policy *policy = use_policy(MOUNT "profiles: {one: , two: }");
    struct error err;
    ck_assert_str_eq(policy_choose_profile(policy, NULL, "two", &err)->name, "two");
    ck_assert_str_eq(policy_choose_profile(policy, "one", "two", &err)->name, "one");
    ck_assert(!policy_choose_profile(policy, NULL, "three", &err));
    expect_text(err.message, "one, two");
    policy = use_policy(MOUNT);
    ck_assert_str_eq(policy_choose_profile(policy, NULL, "any", &err)->name, "default");
    ck_assert(!policy_choose_profile(policy, "any", NULL, &err));
}
END_TEST

START_TEST(a_snapshot_that_is_cut_short_or_newer_is_refused)
{
    autobuffer struct buffer snapshot = {0}, newer = {0};
    ck_assert_int_eq(policy_snapshot(use_policy(MOUNT "rules: {hide: x}"), &snapshot), 0);
    struct error err;
    for (size_t length = 0; length < snapshot.length; length += 7) {
        ck_assert(!policy_restore(snapshot.data, length, &err));
        expect_text(err.message, "damaged");
    }
    wire_put_text(&newer, "sbxfs policy snapshot 6");
    buffer_append(&newer, snapshot.data + newer.length, snapshot.length - newer.length);
    ck_assert(!policy_restore(newer.data, newer.length, &err));
    expect_text(err.message, "format 6, which needs a newer sbxfs");
}
END_TEST

void add_tests(TCase *tests)
{
    use_scratch(tests);
    tcase_add_test(tests, every_key_reaches_the_policy);
    tcase_add_test(tests, a_mistake_gets_its_position_and_cause);
    tcase_add_test(tests, a_file_as_people_save_it_reads_like_a_clean_one);
    tcase_add_test(tests, an_alias_bomb_and_deep_nesting_are_refused);
    tcase_add_loop_test(tests, each_limit_admits_its_number_and_no_more, 0, ARRAY_SIZE(limits));
    tcase_add_test(tests, only_a_regular_file_of_at_most_4_mib_is_read);
    tcase_add_test(tests, a_policy_with_profiles_has_no_other);
    tcase_add_test(tests, a_snapshot_that_is_cut_short_or_newer_is_refused);
}
