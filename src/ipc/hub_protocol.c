#include "ipc/hub_protocol.h"

#include <string.h>

enum {
    VALUE_LIMIT = 1 << 20
};

const char *const protocol_features[] = {
    "exec",       "stream", "credentials", "leases",      "boxes", "artifacts", FEATURE_CONFINEMENT,
    "background", "files",  "drafts",      FEATURE_APPLY, NULL,
};

const struct remote_operation protocol_operations[] = {
    {"status", OP_STOPS | OP_UNKEYED},
    {"profile.list", OP_UNKEYED},
    {"session.open", OP_ANYWHERE},
    {"session.list", OP_STOPS | OP_UNKEYED},
    {"session.interrupt", OP_STOPS},
    {"session.close", OP_STOPS},
    {"exec", 0, "exec"},
    {"exec.stdin", OP_SERVES | OP_CHANNEL | OP_UNKEYED | OP_NAMES_EXEC, "stream"},
    {"exec.resize", OP_SERVES | OP_CHANNEL | OP_UNKEYED | OP_NAMES_EXEC, "stream"},
    {"exec.abort", OP_STOPS | OP_UNKEYED | OP_NAMES_EXEC},
    {"exec.output", OP_SERVES | OP_UNKEYED | OP_NAMES_EXEC, "background"},
    {"exec.wait", OP_SERVES | OP_UNKEYED | OP_NAMES_EXEC, "background"},
    {"file.read", OP_UNKEYED, "files"},
    {"file.list", OP_UNKEYED, "files"},
    {"file.write", 0, "files"},
    {"file.remove", 0, "files"},
    {"draft.diff", OP_UNKEYED, "drafts"},
    {"draft.apply", 0, FEATURE_APPLY},
    {"draft.discard", 0, FEATURE_APPLY},
    {"draft.update", 0, FEATURE_APPLY},
    {"draft.undo", 0, FEATURE_APPLY},
    {"checkpoint.create", 0, "drafts"},
    {"checkpoint.list", OP_UNKEYED, "drafts"},
    {"checkpoint.rewind", 0, "drafts"},
    {"session.fork", 0, "drafts"},
    {"box.acquire", OP_ANYWHERE, "boxes"},
    {"run.open", 0, "boxes"},
    {"run.bind", 0, "boxes"},
    {"run.close", OP_STOPS},
    {"inbox.import", 0, "boxes"},
    {"outbox.export", 0, "artifacts"},
    {"artifact.take", OP_UPLOADS, "artifacts"},
    {"channel.open", 0},
    {"channel.close", OP_STOPS},
    {"lease.create", OP_CHANNEL | OP_UNKEYED, "leases"},
    {"lease.revoke", OP_CHANNEL | OP_UNKEYED | OP_STOPS},
    {"tool.result", OP_SERVES | OP_CHANNEL | OP_UNKEYED, "leases"},
    {NULL},
};

const struct remote_operation *protocol_operation(const char *name)
{
    for (const struct remote_operation *each = protocol_operations; each->name; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

unsigned protocol_flags(const json_t *request)
{
    const struct remote_operation *operation = protocol_operation(protocol_text(request, "op"));
    return (operation ? operation->flags : 0) | (json_get_bool(request, "stream") ? OP_CHANNEL : 0);
}

struct protocol_needs protocol_needs_of(const json_t *request)
{
    const struct remote_operation *operation = protocol_operation(protocol_text(request, "op"));
    return (struct protocol_needs){{
        operation ? operation->feature : NULL,
        json_get_bool(request, "stream") ? "stream" : NULL,
        json_get_bool(request, "background") ? "background" : NULL,
        json_array_size(json_object_get(request, "credentials")) ? "credentials" : NULL,
    }};
}

json_t *protocol_failure(const char *code, const char *format, ...)
{
    char message[1024];
    text_print_rest(message, format);
    return json_pack("{s:b,s:{s:s,s:o}}", "ok", false, "error", "code", code, "message",
                     json_text(message));
}

/* A parsed value costs some fifty times its text, so their number is bounded first. */
static bool has_too_many_values(const char *text, size_t length)
{
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; i < length && values <= VALUE_LIMIT; i++) {
        if (text[i] == '\\')
            i++;
        else if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += json_large_plain_length(text + i + 1, length - i - 1);
        else
            values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    }
    return values > VALUE_LIMIT;
}

json_t *protocol_parse(const char *text, size_t length)
{
    if (!text || (length > VALUE_LIMIT && has_too_many_values(text, length)))
        return NULL;
    autojson json_t *message = json_large_load(text, length, JSON_ALLOW_NUL, NULL);
    return json_is_object(message) ? json_incref(message) : NULL;
}

const char *protocol_text(const json_t *object, const char *key)
{
    return json_get_string(object, key) ?: "";
}

bool protocol_lists(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item && strcmp(item, text) == 0)
            return true;
    }
    return false;
}

json_t *protocol_features_on(const json_t *report)
{
    json_t *names = json_array();
    for (const char *const *name = protocol_features; *name; name++)
        if (json_get_bool(json_object_get(report, "features"), *name))
            json_array_append_new(names, json_string(*name));
    return names;
}
