
#include "sidecar/box/attachment.h"

#include <string.h>
#include <strings.h>

#include "base/base64.h"
#include "http/percent.h"

#define DATA "data:"
#define BASE64 ";base64"

enum {
    HEADER_MAX = 1024
};

static bool has_scheme(const char *text, const char *scheme)
{
    return strncasecmp(text, scheme, strlen(scheme)) == 0;
}

bool attachment_is_data_url(const char *text)
{
    return has_scheme(text, DATA);
}

bool attachment_is_web_url(const char *url)
{
    return has_scheme(url, "http://") || has_scheme(url, "https://");
}

static int decode_data_url(const char *text, size_t length, struct buffer *out, char **type,
                           struct error *err)
{
    const char *header = text + strlen(DATA);
    size_t header_length = strcspn(header, ",");
    if (header[header_length] != ',' || header_length > HEADER_MAX)
        return error_set(err, EINVAL, "a data URL needs a comma after its media type");
    const char *data = header + header_length + 1;
    length -= (size_t)(data - text);
    bool base64 = header_length >= strlen(BASE64) && has_scheme(data - 1 - strlen(BASE64), BASE64);
    if (base64)
        header_length -= strlen(BASE64);
    if (header_length && *header != ';' && !(*type = strndup(header, header_length)))
        return error_system(err, ENOMEM, "cannot decode it");
    if (base64 && !memchr(data, '%', length))
        return base64_decode(out, data, length, err);
    autobuffer struct buffer plain = {0};
    percent_decode(base64 ? &plain : out, data, length);
    if (plain.failed || out->failed)
        return error_system(err, ENOMEM, "cannot decode it");
    return base64 ? base64_decode(out, plain.data, plain.length, err) : 0;
}

int attachment_decode(const char *text, size_t length, struct buffer *out, char **type,
                      struct error *err)
{
    *type = NULL;
    if (attachment_is_data_url(text))
        return decode_data_url(text, length, out, type, err);
    return base64_decode(out, text, length, err);
}
