#include "cli/policy/session_view.h"

#include <string.h>

#include "ipc/session_judge.h"

static int find_stored(struct session_view *view, struct error *err)
{
    if (access(view->workspace.dir, F_OK) < 0)
        return 0;
    if (!(view->client = client_open(&view->workspace, err)))
        return error_value(err->number);
    autojson json_t *result = client_call_afresh(
        view->client, json_pack("{ss ss}", "op", "session.list", "session", view->session), err);
    if (!result)
        return strcmp(err->code, "session_not_found") == 0 ? 0 : error_value(err->number);
    view->stored = json_incref(json_array_get(json_object_get(result, "items"), 0));
    return 0;
}

int session_view_open(struct session_view *view, const char *policy, const char *session,
                      const char *profile, struct error *err)
{
    *view = (struct session_view){.session = session ? session : profile ? profile : "default"};
    if (!text_is_name(view->session))
        return error_set(err, EINVAL, "bad name \"%.200s\": a name is " NAME_RULE, view->session);
    int result = workspace_locate(&view->workspace, policy, NULL, err);
    if (result < 0)
        return result;
    if (!(view->policy = workspace_load_policy(&view->workspace, err)))
        return error_value(err->number);
    if ((result = find_stored(view, err)) < 0)
        return result;

    const char *own = json_get_string(view->stored, "profile");
    if (own && profile && strcmp(own, profile) != 0)
        return error_code(err, "session_conflict", "session %s exists already with profile %s",
                          view->session, own);
    view->profile = policy_choose_profile(view->policy, own ? own : profile, session, err);
    if (view->profile)
        view->judge = session_judge_new(view->policy, view->session, view->profile->name,
                                        view->stored, &view->narrowed, err);
    return view->judge ? 0 : error_value(err->number);
}

void session_view_close(struct session_view *view)
{
    judge_free(view->judge);
    allow_list_free(&view->narrowed);
    json_decref(view->stored);
    client_close(view->client);
    policy_unref(view->policy);
    workspace_clear(&view->workspace);
}
