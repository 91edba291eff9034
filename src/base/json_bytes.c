#include "base/json_bytes.h"

#include <string.h>

#include "base/base64.h"

enum {
    GROWTH_ALLOWED = 1 << 20
};

/* Control bytes grow sixfold in JSON, so a large text that is full of them is not taken as text. */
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
    return escaped <= 2 * length + GROWTH_ALLOWED && !memchr(data, '\0', length) &&
           text_is_utf8(data, length);
}

int json_set_bytes(json_t *object, const char *name, const char *data, size_t length)
{
    if (length == 0 || is_fit_for_json(data, length)) {
        json_t *text = json_stringn_nocheck(length ? data : "", length);
        return json_object_set_new(object, name, text) < 0 ? -ENOMEM : 0;
    }
    autobuffer struct buffer encoded = {0};
    base64_encode(&encoded, data, length);
    autofree char *key = text_format("%s_base64", name);
    json_t *value = encoded.failed ? NULL : json_stringn_nocheck(encoded.data, encoded.length);
    return json_object_set_new(object, key, value) < 0 ? -ENOMEM : 0;
}
