#include "base/base64.h"

#include <inttypes.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* A digit's value plus one; 0 for any other byte. */
#define TWO(first, value) [first] = (value) + 1, [(first) + 1] = (value) + 2
#define EIGHT(first, value)                                                                        \
    TWO(first, value), TWO((first) + 2, (value) + 2), TWO((first) + 4, (value) + 4),               \
        TWO((first) + 6, (value) + 6)
static const uint8_t values[256] = {
    EIGHT('A', 0),  EIGHT('I', 8), EIGHT('Q', 16), TWO('Y', 24), EIGHT('a', 26), EIGHT('i', 34),
    EIGHT('q', 42), TWO('y', 50),  EIGHT('0', 52), TWO('8', 60), ['+'] = 63,     ['/'] = 64,
};

static void encode_group(char *to, uint32_t bits)
{
    to[0] = alphabet[bits >> 18];
    to[1] = alphabet[bits >> 12 & 63];
    to[2] = alphabet[bits >> 6 & 63];
    to[3] = alphabet[bits & 63];
}

void base64_encode(struct buffer *out, const void *data, size_t length)
{
    size_t size = (length + 2) / 3 * 4;
    char *to = buffer_reserve(out, size);
    if (!to)
        return;
    const uint8_t *from = data;
    for (; length >= 3; length -= 3, from += 3, to += 4)
        encode_group(to, (uint32_t)from[0] << 16 | (uint32_t)from[1] << 8 | from[2]);
    if (length > 0) {
        encode_group(to, (uint32_t)from[0] << 16 | (length > 1 ? (uint32_t)from[1] << 8 : 0));
        for (size_t i = length + 1; i < 4; i++)
            to[i] = '=';
    }
    out->length += size;
    out->data[out->length] = '\0';
}

static int refuse(unsigned char byte, uint64_t offset, struct error *err)
{
    if (byte == '=')
        return error_set(err, EINVAL, "not base64: misplaced \"=\" at offset %" PRIu64, offset);
    if (values[byte])
        return error_set(err, EINVAL, "not base64: text after the padding at offset %" PRIu64,
                         offset);
    if (byte < ' ' || byte > '~')
        return error_set(err, EINVAL, "not base64: byte 0x%02x at offset %" PRIu64, byte, offset);
    return error_set(err, EINVAL, "not base64: \"%c\" at offset %" PRIu64 "%s", byte, offset,
                     byte == '-' || byte == '_' ? "; use + and /, not the URL alphabet" : "");
}

int base64_decode(struct buffer *out, const char *text, size_t length, struct error *err)
{
    char *to = buffer_reserve(out, length / 4 * 3 + 3);
    if (!to)
        return error_system(err, ENOMEM, "cannot decode base64");
    uint32_t bits = 0;
    unsigned digits = 0, padding = 0; /* of the unfinished group */
    int result = 0;
    for (size_t i = 0; i < length && result == 0; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (values[byte] && !padding) {
            bits = bits << 6 | (values[byte] - 1U);
            if (++digits < 4)
                continue;
            *to++ = (char)(bits >> 16);
            *to++ = (char)(bits >> 8);
            *to++ = (char)bits;
            digits = 0;
        } else if (byte == '=' && digits >= 2 && digits + padding < 4) {
            padding++;
        } else if (byte != '\n' && byte != '\r') {
            result = refuse(byte, i, err);
        }
    }
    *to = '\0';
    out->length = (size_t)(to - out->data);
    if (result < 0 || digits == 0)
        return result;
    bits <<= 6 * (4 - digits);
    char bytes[] = {(char)(bits >> 16), (char)(bits >> 8), (char)bits};
    /* An encoder leaves the spare bits zero, so others belong to a byte that is missing. */
    if (digits == 1 || bytes[digits - 1] || (padding && digits + padding != 4))
        return error_set(err, EINVAL, "not base64: it is cut short after %zu characters", length);
    buffer_append(out, bytes, digits - 1);
    return out->failed ? error_system(err, ENOMEM, "cannot decode base64") : 0;
}
