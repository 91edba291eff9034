/* Which session a request means, and whether its caller may have it. */
#include <string.h>

#include "ipc/layout.h"
#include "policy/parse/allow.h"
#include "sidecar/session/close.h"

enum {
    SESSIONS_MAX = 4096
};

static int check_caller(const struct caller *caller, const struct session *session,
                        struct error *err)
{
    if (!session || (caller->kind == CALLER_SESSION && session != caller->session))
        return error_code(err, "session_forbidden", "a session can act only on itself");
    if (caller->kind == CALLER_HUB && strcmp(session->client, caller->client) != 0)
        return error_code(err, "session_forbidden", "session %s belongs to another caller",
                          session->name);
    if (session->closing)
        return error_code(err, "session_not_ready", "session %s is closing", session->name);
    if (!caller->allows_revoked_profile && !caller_may_use_profile(caller, session->profile))
        return error_code(err, "profile_forbidden",
                          "this client may no longer use the profile %s of session %s",
                          session->profile, session->name);
    return 0;
}

struct session *session_for(const struct caller *caller, const char *name, struct error *err)
{
    struct session *session = caller->session;
    if (name && !(session && strcmp(name, session->name) == 0))
        session = session_by_name(name);
    /* A session does not learn which others exist. */
    if (session || caller->kind == CALLER_SESSION)
        return check_caller(caller, session, err) < 0 ? NULL : session;
    if (name)
        error_code(err, "session_not_found", "there is no session \"%.64s\"", name);
    else
        error_code(err, "invalid_request", "the request needs \"session\"");
    return NULL;
}

static int add_allowed(struct allow_list *list, json_t *allow, struct error *err)
{
    int result = 0;
    if (!json_is_array(allow) && !json_is_object(allow))
        return error_set(err, EINVAL, "\"allow\" must be an array or an object");
    for (size_t i = 0; i < json_array_size(allow) && result == 0; i++) {
        const char *entry = json_string_value(json_array_get(allow, i));
        result = entry ? allow_list_add(list, entry, err)
                       : error_set(err, EINVAL, "each item of \"allow\" must be a string");
    }
    for (void *at = json_object_iter(allow); at && result == 0;
         at = json_object_iter_next(allow, at)) {
        const char *access = json_string_value(json_object_iter_value(at));
        if (!access || (strcmp(access, "read") != 0 && strcmp(access, "write") != 0))
            return error_set(err, EINVAL, "each value of \"allow\" must be \"read\" or \"write\"");
        autofree char *entry = text_format("%s=%s", json_object_iter_key(at), access);
        result = entry ? allow_list_add(list, entry, err) : out_of_memory(err);
    }
    return result;
}

/* One spelling for every way of writing the same list. */
static json_t *canonical_allow(json_t *allow, struct error *err)
{
    struct allow_list list = {0};
    json_t *object = NULL;
    if (add_allowed(&list, allow, err) < 0 ||
        allow_check(sidecar.policy, list.items, list.count, err) < 0) {
        error_code(err, "invalid_request", "%s", err->message);
    } else {
        int failed = !(object = json_object());
        for (size_t i = 0; i < list.count; i++)
            failed |= json_object_set_new(object, list.items[i].path,
                                          json_string(access_name(list.items[i].access)));
        if (failed) {
            json_decref(steal_pointer(&object));
            out_of_memory(err);
        }
    }
    allow_list_free(&list);
    return object;
}

static int refuse_profile(const struct caller *caller, const char *wanted, bool named,
                          struct error *err)
{
    autobuffer struct buffer names = {0};
    for (size_t i = 0; i < sidecar.policy->profile_count; i++)
        if (caller_may_use_profile(caller, sidecar.policy->profiles[i].name))
            buffer_printf(&names, "%s%s", names.length ? ", " : "",
                          sidecar.policy->profiles[i].name);
    const char *list = names.length ? names.data : "none";
    if (caller->kind == CALLER_HUB)
        return error_code(err, "profile_forbidden",
                          "this client may not use a profile \"%.64s\"; its profiles: %s", wanted,
                          list);
    return error_code(err, "profile_forbidden", "the policy has no profile \"%.64s\"%s: %s", wanted,
                      named ? "; its profiles are" : "; name one of its profiles", list);
}

static const char *choose_profile(const struct caller *caller, const struct session_choice *choice,
                                  struct error *err)
{
    const char *name = choice->profile;
    if (!name)
        name = choice->name && policy_find_profile(sidecar.policy, choice->name) ? choice->name
                                                                                 : "default";
    if (policy_find_profile(sidecar.policy, name) && caller_may_use_profile(caller, name))
        return name;
    refuse_profile(caller, name, choice->profile != NULL, err);
    return NULL;
}

/* The owner reaches such a session without naming it, so it must not belong to a hub's client. */
static bool is_profile_name(const char *name)
{
    return policy_find_profile(sidecar.policy, name) != NULL;
}

static struct session *reopen(const struct caller *caller, struct session *session,
                              const struct session_choice *choice, struct error *err)
{
    if (check_caller(caller, session, err) < 0)
        return NULL;
    const struct policy_profile *profile = session_profile(session, NULL);
    const char *difference = NULL;
    if (choice->profile && strcmp(choice->profile, session->profile) != 0)
        difference = "with another profile";
    else if (choice->allow && !(session->allow && json_equal(choice->allow, session->allow)))
        difference = "with another allowlist";
    else if (choice->draft && !session->draft)
        difference = "without a draft";
    else if (profile && profile->draft && !session->draft)
        difference = "without the draft that its profile asks for";
    else if (is_profile_name(session->name) && strcmp(session->client, caller->client) != 0)
        difference = "and belongs to a hub's client";
    if (!difference) {
        session->wants_pin |= profile && profile->pin;
        /* Outdated rules wait for a command or a mount, as a run may bring its own. */
        return session->registered || session_register(session, err) >= 0 ? session : NULL;
    }
    error_code(err, "session_conflict",
               "session %s exists already %s; choose another name, or close it first",
               session->name, difference);
    return NULL;
}

/* Until then the session is transient, so the next sidecar would close it if this one died. */
static int take_folder(struct session *session, const char *folder, struct error *err)
{
    if (!folder)
        return 0;
    autofree char *own = layout_session(sidecar.workspace.dir, session->id, "");
    if (!own || rename(folder, own) < 0)
        return error_system(err, errno, "cannot make the folder of session %s", session->name);
    session->transient = false;
    return session_save(session, err);
}

struct session *session_open(const struct caller *caller, const struct session_choice *given,
                             struct error *err)
{
    struct session_choice choice = *given;
    if (choice.name && !text_is_name(choice.name)) {
        error_code(err, "invalid_request", "a session's name is " NAME_RULE ", unlike \"%.80s\"",
                   choice.name);
        return NULL;
    }
    autojson json_t *allow = choice.allow ? canonical_allow(choice.allow, err) : NULL;
    if (choice.allow && !allow)
        return NULL;
    choice.allow = allow;
    struct session *session = choice.name ? session_by_name(choice.name) : NULL;
    if (session)
        return reopen(caller, session, &choice, err);
    if (!(choice.profile = choose_profile(caller, &choice, err)))
        return NULL;
    if (caller->kind == CALLER_HUB && choice.name && is_profile_name(choice.name) &&
        strcmp(choice.name, choice.profile) != 0) {
        error_code(err, "session_forbidden", "the name %s is reserved; choose another",
                   choice.name);
        return NULL;
    }

    const struct policy_profile *profile = policy_find_profile(sidecar.policy, choice.profile);
    if (profile->draft && choice.refuses_draft) {
        error_code(err, "invalid_request",
                   "every session of profile %s has a draft, and \"draft\" is false",
                   profile->name);
        return NULL;
    }
    choice.draft |= profile->draft;

    /* Sessions named like profiles are the owner's: a client that names none gets a new one. */
    bool special = choice.draft || choice.allow || choice.is_fresh;
    bool anonymous = !choice.name && (special || choice.prefix || caller->kind == CALLER_HUB);
    if (!choice.name && !anonymous && (session = session_by_name(choice.profile)))
        return reopen(caller, session, &choice, err);

    struct session settings = {.allow = allow,
                               .draft = choice.draft,
                               .wants_pin = profile->pin,
                               .transient = anonymous && special && choice.transient};
    if (choice.model) {
        settings.saved_flags = choice.model->saved_flags;
        settings.rules = settings.saved_rules = choice.model->saved_rules;
    }
    memcpy(settings.client, caller->client, sizeof settings.client);
    snprintf(settings.profile, sizeof settings.profile, "%s", choice.profile);
    snprintf(settings.name, sizeof settings.name, "%s", choice.name ? choice.name : choice.profile);
    const char *prefix = choice.prefix ? choice.prefix : choice.draft ? "draft" : choice.profile;
    for (bool taken = anonymous; taken; taken = session_by_name(settings.name) != NULL)
        random_name(settings.name, prefix, 6);
    if (session_count() >= SESSIONS_MAX) {
        error_code(err, "limit_exceeded", "the workspace has %d sessions; close some first",
                   SESSIONS_MAX);
        return NULL;
    }
    settings.transient |= choice.folder != NULL;
    session = session_create(&settings, err);
    if (session &&
        (take_folder(session, choice.folder, err) ?: session_ensure_registered(session, err)) < 0) {
        session_close(session, true, NULL, NULL);
        return NULL;
    }
    return session;
}

const struct session *session_peek_requested(const struct request *request)
{
    const char *name = request_string(request, "session");
    if (name)
        return session_by_name(name);
    const struct policy_profile *profile =
        policy_find_profile(sidecar.policy, request_string(request, "profile") ?: "default");
    const json_t *allow = request_get(request, "allow");
    bool is_fresh = !profile || profile->draft || (allow && !json_is_null(allow)) ||
                    request_bool(request, "draft") || request_bool(request, "pin");
    return is_fresh ? NULL : session_by_name(profile->name);
}

struct session *session_open_fresh(const struct request *request, struct error *err)
{
    const struct session_choice choice = {
        .profile = request_string(request, "profile"), .transient = true, .is_fresh = true};
    return session_open(request->caller, &choice, err);
}

struct session *session_open_requested(const struct request *request, bool transient,
                                       struct error *err)
{
    struct session_choice choice = {.name = request_string(request, "session"),
                                    .profile = request_string(request, "profile"),
                                    .allow = request_get(request, "allow"),
                                    .draft = request_bool(request, "draft") ||
                                             request_bool(request, "pin"),
                                    .transient = transient};
    if (json_is_null(choice.allow))
        choice.allow = NULL;
    choice.refuses_draft = json_is_false(request_get(request, "draft"));
    if (choice.draft && choice.refuses_draft) {
        error_code(err, "invalid_request", "only a draft can be pinned, and \"draft\" is false");
        return NULL;
    }
    struct session *session = session_open(request->caller, &choice, err);
    if (session)
        session->wants_pin |= request_bool(request, "pin");
    if (!session || !session->draft || !choice.refuses_draft)
        return session;
    error_code(err, "session_conflict", "session %s exists already with a draft", session->name);
    return NULL;
}
