#include "unit/policy_fixture.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/match/need.h"
#include "policy/private.h"

static char top[64];
static struct policy *policy;
static struct judge *judge;

void shell(const char *command)
{
    ck_assert_msg(system(command) == 0, "failed: %s", command);
}

const char *scratch(const char *name)
{
    static char paths[8][PATH_MAX];
    static size_t used;
    char *path = paths[used++ % ARRAY_SIZE(paths)];
    snprintf(path, PATH_MAX, "%s/%s", top, name);
    return path;
}

static void enter(void)
{
    snprintf(top, sizeof top, "/var/tmp/sbxfs-unit.XXXXXX");
    ck_assert(mkdtemp(top) && chdir(top) == 0);
    setenv("HOME", scratch("home"), 1);
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("XDG_STATE_HOME");
    shell("mkdir a b home && printf '[user]\\nname=T\\nemail=t@example.invalid\\n"
          "[protocol \"file\"]\\nallow=always\\n[init]\\ndefaultBranch=main\\n' >home/.gitconfig");
}

static void forget(void)
{
    judge_free(steal_pointer(&judge));
    policy_unref(steal_pointer(&policy));
}

static void leave(void)
{
    forget();
    autofree char *command = text_format("rm -rf %s", top);
    shell(command);
}

void use_scratch(TCase *tests)
{
    tcase_add_checked_fixture(tests, enter, leave);
}

struct policy *try_policy(const char *text, struct error *err)
{
    ck_assert_int_eq(file_replace("policy.yaml", text, strlen(text), 0644, false), 0);
    return policy_load("policy.yaml", scratch("state"), err);
}

/* Through a snapshot, as the daemon gets it. */
static struct policy *use(struct policy *loaded, struct error *err)
{
    ck_assert_msg(loaded, "%s", err->message);
    forget();
    autobuffer struct buffer snapshot = {0};
    ck_assert_int_eq(policy_snapshot(loaded, &snapshot), 0);
    policy_unref(loaded);
    policy = policy_restore(snapshot.data, snapshot.length, err);
    ck_assert_msg(policy, "%s", err->message);
    use_judge((struct judge_settings){0});
    return policy;
}

struct policy *use_policy(const char *text)
{
    struct error err;
    return use(try_policy(text, &err), &err);
}

struct policy *use_builtin(const char *dir)
{
    struct error err;
    return use(policy_builtin(dir, scratch("state"), &err), &err);
}

struct judge *use_judge(struct judge_settings settings)
{
    struct error err;
    settings.session = "agent";
    if (!settings.profile)
        settings.profile = policy->profiles[0].name;
    judge_free(judge);
    judge = judge_new(policy, &settings, &err);
    ck_assert_msg(judge, "%s", err.message);
    return judge;
}

static const struct judge_state *walk(const char *path, unsigned flags, struct verdict *verdict)
{
    autofree char *copy = strdup(*path == '/' ? path : scratch(path));
    const struct judge_state *state = judge_root(judge);
    for (char *rest = copy + 1, *name; (name = strsep(&rest, "/")) && *name;)
        if (judge_step(judge, state, name, flags | (rest ? JUDGE_DIR : 0), verdict, &state) < 0)
            ck_abort_msg("no state for %s", path);
    return state;
}

static unsigned flags_of(const char *path)
{
    return text_ends_with(path, "/") ? JUDGE_DIR : 0;
}

const char *level_at(const char *path, unsigned flags)
{
    struct verdict stepped = {VERDICT_PASSAGE};
    walk(path, flags, &stepped);
    struct verdict whole =
        judge_path(judge, *path == '/' ? path : scratch(path), flags | flags_of(path));
    if (whole.level != stepped.level &&
        (verdict_allows(whole.level, NEED_READ) || verdict_allows(stepped.level, NEED_READ)))
        ck_abort_msg("%s: level %d as a whole, %d by steps", path, whole.level, stepped.level);
    return rule_level_name(whole.level);
}

struct verdict verdict_at(const char *path)
{
    struct verdict verdict = {0};
    walk(path, 0, &verdict);
    return verdict;
}

const struct judge_state *state_at(const char *path)
{
    struct verdict verdict;
    return walk(path, 0, &verdict);
}

const char *reason_at(const char *path, bool write)
{
    static struct explanation explanation;
    judge_explain(judge, *path == '/' ? path : scratch(path), flags_of(path), write, &explanation);
    return explanation.reason;
}
