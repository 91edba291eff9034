#include "sidecar/session/flags.h"

#include "sidecar/lifetime.h"
#include "sidecar/session/view.h"

json_t *session_default_flags(const struct session *session)
{
    autojson json_t *flags = json_array();
    for (size_t i = 0; i < sidecar.policy->extra_count; i++) {
        const struct policy_mount *extra = &sidecar.policy->extras[i];
        autofree char *flag =
            text_format("--%s=%s", extra->access == ACCESS_WRITE ? "write" : "read", extra->path);
        if (!flag || json_array_append_new(flags, json_text(flag)) < 0)
            return NULL;
    }
    if (session && session->saved_flags && json_array_extend(flags, session->saved_flags) < 0)
        return NULL;
    return json_incref(flags);
}

json_t *session_overlay(const struct session *session)
{
    return json_object_get(session->rules, "overlay");
}

static bool are_equal(const json_t *a, const json_t *b)
{
    return a && b ? json_equal(a, b) : a == b;
}

static bool mean_the_same(const json_t *a, const json_t *b)
{
    return are_equal(json_object_get(a, "id"), json_object_get(b, "id"));
}

bool session_has_other_rules(const struct session *session, const json_t *rules)
{
    bool is_in_use = session->jobs || session->pending_mounts || views_count_bare(session);
    return is_in_use && !mean_the_same(session->rules, rules);
}

static const json_t *flags_of(const json_t *rules)
{
    return json_object_get(rules, "flags");
}

int session_check_joinable(const struct session *session, struct error *err)
{
    const json_t *saved = json_object_get(flags_of(session->saved_rules), "show");
    const json_t *shown = json_object_get(flags_of(session->rules), "show");
    /* A run's own patterns come after the saved ones. */
    if (json_array_size(shown) <= json_array_size(saved))
        return 0;
    return error_code(err, "session_conflict",
                      "session %s is running a command with --show, which holds for no other "
                      "command or mount; wait until it has ended, or give it --save too",
                      session->name);
}

static void replace(json_t **field, json_t *value)
{
    json_incref(value);
    json_decref(*field);
    *field = value;
}

int session_set_rules(struct session *session, json_t *rules, json_t *flags, struct error *err)
{
    bool is_new = !are_equal(session->rules, rules);
    if (!is_new && !flags)
        return 0;
    autojson json_t *old_rules = json_incref(session->rules);
    autojson json_t *old_flags = json_incref(session->saved_flags);
    autojson json_t *old_saved = json_incref(session->saved_rules);
    bool was_transient = session->transient;
    replace(&session->rules, rules);
    /* Saved rules follow what git tracks and what presets say, as of the last run. */
    if (flags || are_equal(flags_of(session->saved_rules), flags_of(rules)))
        replace(&session->saved_rules, rules);
    if (flags) {
        replace(&session->saved_flags, json_array_size(flags) ? flags : NULL);
        session->transient = false;
    }
    int result = is_new ? session_register(session, err) : 0;
    if (result >= 0 && (result = session_save(session, err)) >= 0)
        return 0;
    replace(&session->rules, old_rules);
    replace(&session->saved_flags, old_flags);
    replace(&session->saved_rules, old_saved);
    session->transient = was_transient;
    session->is_outdated = true;
    return result;
}

void session_restore_rules(struct session *session)
{
    if (session->jobs || session->closing || are_equal(session->rules, session->saved_rules))
        return;
    struct error err;
    /* Each change has the daemon check all that the kernel has cached. The next run may undo it. */
    bool can_wait = !session->pending_mounts && !views_count_bare(session) &&
                    session_check_joinable(session, &err) == 0;
    replace(&session->rules, session->saved_rules);
    session->is_outdated = true;
    if (session_save(session, &err) < 0)
        report("%s", err.message);
    if (!can_wait && !lifetime.stopping && session_register(session, &err) < 0)
        report("%s", err.message);
}
