/*
 * Random lists of patterns against `git check-ignore`. Each list is a profile's `hide`, and the
 * .gitignore of a directory of its own. SEED picks another series.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/parse/pattern.h"
#include "unit/policy_fixture.h"

enum {
    LISTS = 150,
    PATHS = 60, /* for each list */
};

static unsigned seed;

#define PICK(words) (words)[(size_t)rand_r(&seed) % ARRAY_SIZE(words)]

static int up_to(int most)
{
    return 1 + rand_r(&seed) % most;
}

static void add_name(struct buffer *out, const char *const *pieces, size_t count)
{
    for (int left = up_to(up_to(3)); left--;)
        buffer_puts(out, pieces[(size_t)rand_r(&seed) % count]);
}

static void make_pattern(struct buffer *out)
{
    static const char *const pieces[] = {
        "a",           "a",
        "b",           "b",
        "B",           ".a",
        "1",           "*",
        "*",           "*",
        "?",           "\\*",
        "\\a",         "\\ ",
        "-",           "[ab]",
        "[!a]",        "[^b]",
        "[a-c]",       "[]a]",
        "[a-]",        "[\\]]",
        "[*?]",        "[b-a]",
        "\\[",         "[[:upper:]1]",
        "[[:alpha:]]",
    };
    static const char *const ends[] = {"", "", "", "", "/", " ", "/ "};
    for (int left = up_to(up_to(4)); left--;) {
        if (up_to(6) == 1)
            buffer_puts(out, "**");
        else
            add_name(out, pieces, ARRAY_SIZE(pieces));
        buffer_puts(out, left ? "/" : PICK(ends));
    }
}

/* Git reads stars before a slash as `**` also after a literal start, against its own manual. */
static bool is_comparable(const char *pattern)
{
    const char *wild = pattern + strcspn(pattern, "*?[\\");
    return !pattern_problem(pattern) &&
           !(wild > pattern && wild[-1] != '/' && text_starts_with(wild, "**"));
}

static void make_list(int list, struct buffer *policy)
{
    autobuffer struct buffer ignore = {0};
    buffer_printf(policy, "  p%d:\n    rules:\n      hide:\n", list);
    for (int left = up_to(6); left;) {
        autobuffer struct buffer pattern = {0};
        make_pattern(&pattern);
        if (!pattern.data || !is_comparable(pattern.data))
            continue;
        const char *sign = ignore.length && up_to(3) == 1 ? "!" : "";
        bool anchored = up_to(3) == 1;
        /* A pattern that starts with a wildcard could take the mount's own name. */
        const char *start = anchored ? "/w/" : strchr("*?[", *pattern.data) ? "/w/**/" : "";
        buffer_printf(policy, "      - '%s%s%s'\n", sign, start, pattern.data);
        buffer_printf(&ignore, "%s%s%s\n", sign, anchored ? "/" : "**/", pattern.data);
        left--;
    }
    autofree char *dir = text_format("a/%d", list), *file = text_format("%s/.gitignore", dir);
    ck_assert_int_eq(mkdir(dir, 0755), 0);
    ck_assert_int_eq(file_replace(file, ignore.data, ignore.length, 0644, false), 0);
}

/* Appends "LIST/PATH" and a NUL. Git looks at the disk to tell a directory. */
static void make_path(int list, struct buffer *paths)
{
    static const char *const pieces[] = {"a",  "a", "a", "b", "b", "B",
                                         ".a", "1", "*", " ", "]", "-"};
    autobuffer struct buffer path = {0};
    buffer_printf(&path, "a/%d", list);
    for (int left = up_to(4); left--;) {
        buffer_puts(&path, "/");
        add_name(&path, pieces, ARRAY_SIZE(pieces));
    }
    if (up_to(8) == 1)
        ck_assert_int_eq(file_make_dirs(path.data, 0755), 0);
    buffer_append(paths, path.data + 2, path.length - 1);
}

static const char *next_field(const char **at)
{
    const char *field = *at;
    *at += strlen(field) + 1;
    return field;
}

static void compare(const struct buffer *answers, unsigned first_seed)
{
    int current = -1, total = 0, hidden = 0, excepted = 0;
    for (const char *at = answers->data; at < answers->data + answers->length; total++) {
        next_field(&at);
        next_field(&at);
        const char *pattern = next_field(&at), *path = next_field(&at);
        char *rest, profile[16];
        int list = (int)strtol(path, &rest, 10);
        snprintf(profile, sizeof profile, "p%d", list);
        if (list != current)
            use_judge((struct judge_settings){.profile = profile});
        current = list;

        struct stat st;
        autofree char *host = text_format("a/%s", path);
        autofree char *ours = text_format("/w%s%s", rest, stat(host, &st) == 0 ? "/" : "");
        bool ignored = *pattern && *pattern != '!';
        if (ignored != (strcmp(level_at(ours, 0), "hide") == 0))
            ck_abort_msg("SEED=%u: git %s \"%s\" by \"%s\"; we say: %s", first_seed,
                         ignored ? "ignores" : "keeps", ours, pattern, reason_at(ours, false));
        hidden += ignored;
        excepted += *pattern == '!';
    }
    ck_assert_int_eq(total, LISTS * PATHS);
    ck_assert(hidden > total / 10 && hidden < total * 9 / 10 && excepted > total / 200);
}

START_TEST(patterns_match_what_git_ignores)
{
    const char *chosen = getenv("SEED");
    unsigned first_seed = seed = chosen ? (unsigned)strtoul(chosen, NULL, 10) : 1;
    autobuffer struct buffer policy = {0}, paths = {0}, answers = {0};
    buffer_puts(&policy, "mounts: {/w: {source: b}}\nprofiles:\n");
    for (int list = 0; list < LISTS; list++) {
        make_list(list, &policy);
        for (int i = 0; i < PATHS; i++)
            make_path(list, &paths);
    }
    ck_assert_int_eq(file_replace("paths", paths.data, paths.length, 0644, false), 0);
    shell("cd a && git init -q && git check-ignore --no-index -nvz --stdin <../paths >../answers");
    ck_assert_int_eq(file_read(AT_FDCWD, "answers", 1 << 24, &answers), 0);
    use_policy(policy.data);
    compare(&answers, first_seed);
}
END_TEST

START_TEST(patterns_differ_from_gitignore_as_the_manual_says)
{
    use_policy("mounts: {/w: {source: a}}\nrules: {hide: [docs/x, /top, 'caf?', '[é]', '#1']}");
    expect("/w/deep/docs/x", "hide");
    expect("/w/top", "read-only");
    expect("/w/café", "hide");
    expect("/w/caf\xff", "hide");
    expect("/w/é", "hide");
    expect("/w/#1", "hide");
}
END_TEST

void add_tests(TCase *tests)
{
    use_scratch(tests);
    tcase_add_test(tests, patterns_match_what_git_ignores);
    tcase_add_test(tests, patterns_differ_from_gitignore_as_the_manual_says);
}
