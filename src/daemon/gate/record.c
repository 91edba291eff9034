/* The gate's records for the audit log, with the reasons for its refusals. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "daemon/gate/internal.h"

static void record(const struct call *call, const struct judged_path *judged, enum audit_kind kind,
                   const char *action, const char *name, const char *detail, const char *hint)
{
    const struct audit_event event = {
        .kind = kind,
        .pid = call->pid,
        .run = judged->volume ? judged->volume->run : NULL,
        .action = action,
        .path = name,
        .detail = detail,
        .hint = hint,
    };
    audit_add(&call->session->audit, &event);
}

void gate_record(const struct call *call, const struct judged_path *judged, enum audit_kind kind,
                 const char *action, const struct judged_path *to)
{
    if (!judged->volume || judged->volume->class->is_unaudited)
        return;
    autofree char *name = judged_path_name(judged);
    autofree char *new_name = to ? judged_path_name(to) : NULL;
    record(call, judged, kind, action, name, new_name, NULL);
}

int gate_refuse_with_hint(const struct call *call, const struct judged_path *judged, int number,
                          const char *action, const char *reason, const char *hint)
{
    autofree char *name = action ? judged_path_name(judged) : NULL;
    if (action)
        record(call, judged, AUDIT_DENIED, action, name, reason, hint);
    return error_value(number);
}

int gate_refuse(const struct call *call, const struct judged_path *judged, int number,
                const char *action, const char *reason)
{
    return gate_refuse_with_hint(call, judged, number, action, reason, HINT_NONE);
}

int gate_refuse_over_quota(const struct call *call, const struct judged_path *judged,
                           const struct quota *exceeded, int number, const char *action,
                           const char *reason)
{
    const struct volume *volume = judged->volume;
    const char *key = exceeded == volume->disk ? "`disk` under the profile's `limits`"
                      : volume->class == &volume_outbox
                          ? "`file-size`, `run-size` or `run-files` under the profile's `limits`"
                          : "the mount's `size`";
    autofree char *hint = text_format(
        "store less, or raise %s in %s", key,
        call->session->rules->policy->builtin ? "a policy file (sbxfs init)" : "the policy");
    return gate_refuse_with_hint(call, judged, number, action, reason, hint);
}

int gate_explain_copy(const struct call *call, const struct judged_path *judged, int result,
                      const char *action)
{
    const struct volume *volume = judged->volume;
    if (result != -EDQUOT || !volume_copies_on_write(volume) || !quota_is_active(volume->disk))
        return result;
    return gate_refuse_over_quota(
        call, judged, volume->disk, result, action,
        "over quota: the draft has to copy the whole file, and has no room for it");
}

void gate_record_hidden_name(const struct call *call, const struct judged_path *judged,
                             const char *action)
{
    struct judge *judge = session_judge_for(call->session, judged->volume);
    autofree char *name = judged_path_name(judged);
    if (!judge || !name)
        return;
    struct explanation why;
    judge_explain_hidden_name(judge, judged->origin ?: name, judged_path_flags(judged), &why);
    record(call, judged, AUDIT_DENIED, action, name, why.reason, why.hint);
}

void gate_record_verdict(const struct call *call, const struct judged_path *judged, enum need need,
                         const char *action)
{
    if (judged->is_open) {
        gate_refuse_with_hint(call, judged, EACCES, action,
                              "not allowed: the policy has changed since the file was opened",
                              "open the file again");
        return;
    }
    const struct volume *volume = judged->volume;
    struct judge *judge = session_judge_for(call->session, volume);
    /* An approval has to name the path that the rule is about. */
    autofree char *name = judged->origin ? strdup(judged->origin) : judged_path_name(judged);
    struct explanation why = {.reason = "not allowed: the session's profile is gone",
                              .hint = "put it back under `profiles` in the policy"};
    if (volume && volume->class == &volume_inbox)
        why = (struct explanation){.reason = "not allowed: an inbox is read-only",
                                   .hint = "no flag or key lifts this; work on a copy in $TMPDIR"};
    else if (judge && name)
        judge_explain(judge, name, judged_path_flags(judged), need == NEED_WRITE, &why);
    /* Only daemon/gate/new_modules.c knows more than the judge. */
    if (judged->verdict.level == VERDICT_READ && why.verdict.level == VERDICT_WRITE)
        why = (struct explanation){.reason = "not allowed: a submodule's .git is protected",
                                   .hint = HINT_NONE};
    /* A rule's pattern could give other hidden names away. */
    if (judged_path_placeholder(judged))
        snprintf(why.reason, sizeof why.reason, "%s",
                 why.is_builtin_secret
                     ? "not allowed: denied: the built-in policy keeps secrets from "
                       "sessions, also those that git tracks"
                     : "not allowed: denied: a rule hides it, and only its name shows, "
                       "because git tracks it");
    enum verdict_level level = judged->verdict.level;
    enum audit_kind kind = level == VERDICT_HIDE  ? AUDIT_HIDDEN
                           : level == VERDICT_ASK ? AUDIT_ASKED
                                                  : AUDIT_DENIED;
    record(call, judged, kind, action, name, why.reason, why.hint);
}
