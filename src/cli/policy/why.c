#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/policy/session_view.h"
#include "cli/workspace/output.h"
#include "policy/why.h"

static void print_json(const struct session_view *view, const struct why_answer *answer, bool write)
{
    const struct explanation *explanation = &answer->explanation;
    autojson json_t *object =
        json_pack("{so so ss ss ss sb ss so so so so}", "path", json_text(answer->path), "target",
                  json_text(answer->target), "session", view->session, "profile",
                  view->profile->name, "access", write ? "write" : "read", "allowed",
                  answer->allowed, "verdict", rule_level_name(explanation->verdict.level), "reason",
                  json_text(explanation->reason), "policy",
                  json_text(explanation->file
                                ?: view->policy->builtin ? NULL
                                                         : view->policy->origin),
                  "line", explanation->line ? json_integer(explanation->line) : json_null(), "hint",
                  json_text(*explanation->hint ? explanation->hint : NULL));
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

static void print_text(const struct session_view *view, const struct why_answer *answer, bool write)
{
    output_line("%s %s%s%s: %s", write ? "write" : "read", answer->path,
                answer->target ? " -> " : "", answer->target ? answer->target : "",
                answer->explanation.reason);
    if (answer->explanation.line)
        print_policy_line(answer->explanation.file ?: view->policy->origin,
                          answer->explanation.line);
    if (*answer->explanation.hint)
        output_line("hint: %s", answer->explanation.hint);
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
    autoview struct session_view view;
    if (session_view_open(&view, policy, arguments_get(args, "session"),
                          arguments_get(args, "profile"), &err) < 0)
        return command_fail(&err);
    struct why_answer answer;
    int result = policy_why(view.judge, given, write, &answer, &err);
    if (result == 0)
        (arguments_get(args, "json") ? print_json : print_text)(&view, &answer, write);
    free(answer.path);
    free(answer.target);
    return result < 0 ? command_fail(&err) : answer.allowed ? 0 : EXIT_REFUSED;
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
