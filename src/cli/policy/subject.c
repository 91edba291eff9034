#include "cli/policy/subject.h"

#include <string.h>

#include "ipc/session_judge.h"

static int find_stored(struct subject *subject, struct error *err)
{
    if (access(subject->workspace.dir, F_OK) < 0)
        return 0;
    if (!(subject->client = client_open(&subject->workspace, err)))
        return error_value(err->number);
    autojson json_t *result = client_call_afresh(
        subject->client, json_pack("{ss ss}", "op", "session.list", "session", subject->session),
        err);
    if (!result)
        return strcmp(err->code, "session_not_found") == 0 ? 0 : error_value(err->number);
    subject->stored = json_incref(json_array_get(json_object_get(result, "items"), 0));
    return 0;
}

int subject_open(struct subject *subject, const char *policy, const char *session,
                 const char *profile, struct error *err)
{
    *subject = (struct subject){.session = session ? session : profile ? profile : "default"};
    if (!text_is_name(subject->session))
        return error_set(err, EINVAL, "bad name \"%.200s\": a name is " NAME_RULE,
                         subject->session);
    int result = workspace_locate(&subject->workspace, policy, NULL, err);
    if (result < 0)
        return result;
    if (!(subject->policy = workspace_load_policy(&subject->workspace, err)))
        return error_value(err->number);
    if ((result = find_stored(subject, err)) < 0)
        return result;

    const char *own = json_string_value(json_object_get(subject->stored, "profile"));
    if (own && profile && strcmp(own, profile) != 0)
        return error_code(err, "session_conflict", "session %s exists already with profile %s",
                          subject->session, own);
    subject->profile = policy_choose_profile(subject->policy, own ? own : profile, session, err);
    if (subject->profile)
        subject->judge =
            session_judge_new(subject->policy, subject->session, subject->profile->name,
                              subject->stored, &subject->narrowed, err);
    return subject->judge ? 0 : error_value(err->number);
}

void subject_close(struct subject *subject)
{
    judge_free(subject->judge);
    allow_list_free(&subject->narrowed);
    json_decref(subject->stored);
    client_close(subject->client);
    policy_unref(subject->policy);
    workspace_clear(&subject->workspace);
}
