#include "ipc/session_judge.h"

#include "base/base64.h"
#include "base/text.h"
#include "policy/compose/overlay.h"

static int read_narrowed(json_t *allow, struct allow_list *narrowed, struct error *err)
{
    for (void *at = json_object_iter(allow); at; at = json_object_iter_next(allow, at)) {
        autofree char *entry = text_format("%s=%s", json_object_iter_key(at),
                                           json_string_value(json_object_iter_value(at)));
        int result = entry ? allow_list_add(narrowed, entry, err)
                           : error_system(err, ENOMEM, "cannot read the session");
        if (result < 0)
            return result;
    }
    return 0;
}

struct policy *session_policy_new(struct policy *policy, const json_t *overlay, struct error *err)
{
    autobuffer struct buffer bytes = {0};
    if (json_is_string(overlay) &&
        base64_decode(&bytes, json_string_value(overlay), json_string_length(overlay), err) < 0)
        return NULL;
    return overlay_apply(policy, bytes.data, bytes.length, err);
}

struct judge *session_judge_new(struct policy *policy, const char *session, const char *profile,
                                const json_t *stored, struct allow_list *narrowed,
                                struct error *err)
{
    json_t *allow = json_object_get(stored, "allow");
    const json_t *approved = json_object_get(stored, "approved");
    size_t count = json_array_size(approved);
    autofree const char **paths = calloc(count + 1, sizeof *paths);
    int result = paths ? read_narrowed(allow, narrowed, err)
                       : error_system(err, ENOMEM, "cannot read the session");
    if (result < 0)
        return NULL;
    for (size_t i = 0; i < count; i++)
        paths[i] = json_string_value(json_array_get(approved, i));
    const struct judge_settings settings = {
        .session = session,
        .profile = profile,
        .narrowed = json_is_object(allow),
        .allow = narrowed->items,
        .allow_count = narrowed->count,
        .approved = {paths, count},
    };
    autopolicy struct policy *own =
        session_policy_new(policy, json_object_get(stored, "overlay"), err);
    return own ? judge_new(own, &settings, err) : NULL;
}
