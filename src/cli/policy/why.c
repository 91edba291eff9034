#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/traits.h"
#include "cli/policy/commands.h"
#include "cli/policy/subject.h"
#include "cli/workspace/output.h"
#include "policy/parse/survey.h"

struct answer {
    const char *path;   /* in the workspace */
    const char *target; /* where its symlinks lead, if that decided; else NULL */
    struct explanation explanation;
    bool allowed;
};

/* Where the deepest source that holds `host` shows it, or NULL. */
static char *shown_at(const struct policy *policy, const char *host)
{
    const struct policy_mount *best = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (mount->type == MOUNT_DIR && path_below(host, mount->source) &&
            (!best || strlen(mount->source) > strlen(best->source)))
            best = mount;
    }
    return best ? mount_shows(best, host) : NULL;
}

/* A relative path is one of the host, and so is an absolute one that lies in a source only. */
static char *workspace_path(const struct policy *policy, const char *given)
{
    autofree char *cwd = *given == '/' ? strdup("/") : getcwd(NULL, 0);
    autofree char *joined = cwd ? path_join(cwd, given) : NULL;
    autofree char *path = joined ? path_normalize(joined) : NULL;
    if (!path || (*given == '/' && policy_find_mount(policy, path)))
        return steal_pointer(&path);
    char *shown = shown_at(policy, path);
    return shown ? shown : steal_pointer(&path);
}

/* Whether the nearest directory above `host` that exists ignores letter case. */
static bool lies_in_folding_directory(const char *host)
{
    autofree char *dir = strdup(host);
    for (char *slash; dir && (slash = strrchr(dir, '/'));) {
        *slash = '\0';
        autoclose int fd = open(*dir ? dir : "/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            continue;
        struct traits traits = traits_of(fd);
        return traits.folds || (traits.may_fold && traits_dir_folds(fd));
    }
    return false;
}

static void judge_one(struct survey *survey, struct judge *judge, const char *path, bool is_dir,
                      bool write, struct answer *answer)
{
    const char *host = survey_host_path(survey, path);
    const struct policy_mount *mount = policy_find_mount(&survey->data->public, path);
    is_dir |= !mount || (host ? survey_type(survey, host) == S_IFDIR : !strcmp(path, mount->path));
    unsigned flags =
        (is_dir ? JUDGE_DIR : 0) | (host && lies_in_folding_directory(host) ? JUDGE_FOLD : 0);
    judge_explain(judge, path, flags, write, &answer->explanation);
    answer->allowed =
        answer->explanation.verdict.level <= (write ? VERDICT_WRITE : VERDICT_PASSAGE);
}

/* A session must be able to read a symlink to follow it. Then its target decides. */
static void decide(struct survey *survey, struct judge *judge, bool is_dir, bool write,
                   struct answer *answer)
{
    struct route route;
    survey_resolve(survey, answer->path, true, &route);
    judge_one(survey, judge, answer->path, is_dir, write, answer);
    if (route.link_count && answer->explanation.verdict.level <= VERDICT_READ) {
        answer->target = route.end;
        judge_one(survey, judge, route.end, is_dir, write, answer);
    }
}

static void print_json(const struct subject *subject, const struct answer *answer, bool write)
{
    const struct explanation *explanation = &answer->explanation;
    autojson json_t *object = json_pack(
        "{so so ss ss ss sb ss so so so}", "path", json_text(answer->path), "target",
        json_text(answer->target), "session", subject->session, "profile", subject->profile->name,
        "access", write ? "write" : "read", "allowed", answer->allowed, "verdict",
        rule_level_name(explanation->verdict.level), "reason", json_text(explanation->reason),
        "policy", json_text(subject->policy->builtin ? NULL : subject->policy->origin), "line",
        explanation->line ? json_integer(explanation->line) : json_null());
    output_json(object);
}

static void print_policy_line(const char *file, unsigned number)
{
    enum {
        QUOTED_MAX = 200
    };
    autobuffer struct buffer text = {0};
    const char *at = file_read(AT_FDCWD, file, 4 << 20, &text) == 0 && text.data ? text.data : "";
    for (unsigned i = 1; i < number; i++) {
        at = strchrnul(at, '\n');
        at += *at == '\n';
    }
    at += strspn(at, " \t");
    size_t length = strcspn(at, "\r\n");
    output_line("%s:%u: %.*s%s", file, number, (int)(length > QUOTED_MAX ? QUOTED_MAX : length), at,
                length > QUOTED_MAX ? "..." : "");
}

static void print_text(const struct subject *subject, const struct answer *answer, bool write)
{
    output_line("%s %s%s%s: %s", write ? "write" : "read", answer->path,
                answer->target ? " -> " : "", answer->target ? answer->target : "",
                answer->explanation.reason);
    if (answer->explanation.line)
        print_policy_line(subject->policy->origin, answer->explanation.line);
}

static int why_main(const struct arguments *args)
{
    const char *policy = arguments_get(args, "policy"), *given = args->operands[0];
    bool write = arguments_get(args, "write");
    if (!*given)
        return command_usage_error(args, "PATH is empty");
    /* The built-in policy of the sandbox's own directory would be an answer to another question. */
    if (!policy && !getenv("SBXFS_POLICY") && access("/.sbx/session", F_OK) == 0) {
        report("a session cannot see its policy; /.sbx/denials says what was refused and why");
        return EXIT_REFUSED;
    }
    struct error err;
    autosubject struct subject subject;
    if (subject_open(&subject, policy, arguments_get(args, "session"),
                     arguments_get(args, "profile"), &err) < 0)
        return command_fail(&err);
    autofree char *path = workspace_path(subject.policy, given);
    if (!path) {
        error_fill_system(&err, errno, "cannot find %s", given);
        return command_fail(&err);
    }

    struct survey survey = {policy_data(subject.policy)};
    struct answer answer = {path};
    decide(&survey, subject.judge, text_ends_with(given, "/"), write, &answer);
    bool whole = !survey.arena.failed;
    if (whole)
        (arguments_get(args, "json") ? print_json : print_text)(&subject, &answer, write);
    else
        report("cannot judge %s: out of memory", given);
    survey_forget(&survey);
    return whole && answer.allowed ? 0 : EXIT_REFUSED;
}

const struct command why_command = {
    .name = "why",
    .operands = "PATH",
    .summary = "say whether a session may use a path, and which line of the policy decides",
    .details =
        "PATH is a workspace path, or a host path inside a source. It need not exist; end it\n"
        "with / to ask about a directory. Exits 0 if it is allowed, and 1 if not.",
    .flags =
        (const struct flag[]){
            FLAG_POLICY,
            {"session", 's', "SESSION", "the session (default: the one named like the profile)"},
            {"profile", 0, "NAME", "the profile, for a session that does not exist yet"},
            {"write", 'w', NULL, "ask about changing it instead of reading it"},
            FLAG_JSON,
            {NULL},
        },
    .min_operands = 1,
    .max_operands = 1,
    .main = why_main,
};
