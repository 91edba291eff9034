#include "sidecar/file/reply.h"

#include <string.h>

static const struct cause {
    int number;
    const char *name, *code;
} causes[] = {
    {ENOENT, "ENOENT", "file_not_found"},
    {EACCES, "EACCES", "file_forbidden"},
    {EPERM, "EPERM", "file_forbidden"},
    {EROFS, "EROFS", "file_forbidden"},
    {EEXIST, "EEXIST", "file_exists"},
    {EISDIR, "EISDIR", "file_invalid"},
    {ENOTDIR, "ENOTDIR", "file_invalid"},
    {ENOTEMPTY, "ENOTEMPTY", "file_invalid"},
    {ELOOP, "ELOOP", "file_invalid"},
    {EINVAL, "EINVAL", "file_invalid"},
    {ENAMETOOLONG, "ENAMETOOLONG", "file_invalid"},
    {EXDEV, "EXDEV", "file_invalid"},
    {ETXTBSY, "ETXTBSY", "file_invalid"},
    {EDQUOT, "EDQUOT", "limit_exceeded"},
    {ENOSPC, "ENOSPC", "limit_exceeded"},
    {EFBIG, "EFBIG", "limit_exceeded"},
    {EBUSY, "EBUSY", "draft_busy"},
};

static struct cause find_cause(int number, const struct session *session, const char *reason)
{
    /* The daemon gives EBUSY for a mount point too, and for good. */
    if (number == EBUSY && (!session->draft || text_starts_with(reason ?: "", "not allowed")))
        return (struct cause){number, "EBUSY", "file_forbidden"};
    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        if (causes[i].number == number)
            return causes[i];
    return (struct cause){number, NULL, "unavailable"};
}

static void add_limit(json_t *details, const struct session *session, int number)
{
    const struct policy_profile *profile = session_profile(session, NULL);
    uint64_t disk = profile && number == EDQUOT ? profile->limits.disk : 0;
    json_object_update_new(details, json_pack("{so? sn sn}", "limit",
                                              disk ? json_integer((json_int_t)disk) : NULL,
                                              "actual", "remaining"));
}

void file_reply(struct request *request, const struct session *session, json_t *answer,
                json_t *report)
{
    json_t *result = json_object_get(answer, "result");
    if (result) {
        autojson json_t *whole = json_pack("{ss}", "session", session->name);
        request_reply(request, json_object_update(whole, result) < 0 ? NULL : json_incref(whole));
        return;
    }
    json_t *denials = json_object_get(report, "denials");
    const char *reason = json_get_string(json_array_get(denials, 0), "reason");
    struct cause cause = find_cause((int)json_get_integer(answer, "errno"), session, reason);
    struct error err;
    error_fill(&err, cause.number, cause.code, "%s%s%s%s", json_get_string(answer, "message") ?: "",
               reason ? " (" : "", reason ?: "", reason ? ")" : "");
    json_t *details = json_pack("{ss* sO*}", "errno", cause.name, "denials", denials);
    json_t *more = json_object_get(report, "more_denials");
    if (json_integer_value(more) > 0)
        json_object_set(details, "more_denials", more);
    if (strcmp(cause.code, "limit_exceeded") == 0)
        add_limit(details, session, cause.number);
    if (json_get_bool(answer, "has_effect")) {
        request_fail(request, &err, details);
        return;
    }
    request->details = details;
    request_refuse(request, &err);
}
