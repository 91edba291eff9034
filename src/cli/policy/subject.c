#include "cli/policy/subject.h"

#include <string.h>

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

static int read_narrowed(struct subject *subject, json_t *allow, struct error *err)
{
    for (void *at = json_object_iter(allow); at; at = json_object_iter_next(allow, at)) {
        autofree char *entry = text_format("%s=%s", json_object_iter_key(at),
                                           json_string_value(json_object_iter_value(at)));
        int result = entry ? allow_list_add(&subject->narrowed, entry, err)
                           : error_system(err, ENOMEM, "cannot read the session");
        if (result < 0)
            return result;
    }
    return 0;
}

static int make_judge(struct subject *subject, struct error *err)
{
    json_t *allow = json_object_get(subject->stored, "allow");
    const json_t *approved = json_object_get(subject->stored, "approved");
    size_t count = json_array_size(approved);
    autofree const char **paths = calloc(count + 1, sizeof *paths);
    int result = paths ? read_narrowed(subject, allow, err)
                       : error_system(err, ENOMEM, "cannot read the session");
    if (result < 0)
        return result;
    for (size_t i = 0; i < count; i++)
        paths[i] = json_string_value(json_array_get(approved, i));
    const struct judge_settings settings = {
        .session = subject->session,
        .profile = subject->profile->name,
        .narrowed = json_is_object(allow),
        .allow = subject->narrowed.items,
        .allow_count = subject->narrowed.count,
        .approved = {paths, count},
    };
    subject->judge = judge_new(subject->policy, &settings, err);
    return subject->judge ? 0 : error_value(err->number);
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
    return subject->profile ? make_judge(subject, err) : error_value(err->number);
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
