/* Captured output as fields of a reply. */
#include <string.h>

#include "base/base64.h"
#include "sidecar/exec/exec.h"

/*
 * Control bytes grow sixfold in JSON, so a large output that is full of them is not taken as text.
 */
static bool is_fit_for_json(const char *data, size_t length)
{
    size_t escaped = length;
    for (size_t i = 0; i < length; i++) {
        if (data[i] == '"' || data[i] == '\\' || data[i] == '\n' || data[i] == '\r' ||
            data[i] == '\t')
            escaped += 1;
        else if ((unsigned char)data[i] < ' ')
            escaped += 5;
    }
    return escaped <= 2 * length + EXEC_OUTPUT_DEFAULT && !memchr(data, '\0', length) &&
           text_is_utf8(data, length);
}

void exec_add_captured(struct exec *exec, json_t *result)
{
    for (int i = STREAM_OUT; i < STREAM_COUNT && exec->mode == EXEC_CAPTURED; i++) {
        size_t length = streams_length(exec->streams, i);
        const char *data = length ? (const char *)evbuffer_pullup(exec->streams->queue[i], -1) : "";
        bool is_text = data && is_fit_for_json(data, length);
        autobuffer struct buffer encoded = {0};
        if (data && !is_text)
            base64_encode(&encoded, data, length);
        char field[16];
        snprintf(field, sizeof field, "%s%s", stream_names[i], is_text ? "" : "_base64");
        json_t *value = is_text ? json_stringn_nocheck(data, length)
                                : json_stringn_nocheck(encoded.data, encoded.length);
        if (json_object_set_new(result, field, value) < 0 && !exec->failure.number)
            error_fill_system(&exec->failure, ENOMEM, "the command ran, but its output was lost");
    }
}
