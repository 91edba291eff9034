#include "base/wire.h"

#include <string.h>

void wire_put_number(struct buffer *out, uint64_t number)
{
    buffer_append(out, &number, sizeof number);
}

void wire_put_bytes(struct buffer *out, const void *data, size_t length)
{
    wire_put_number(out, length);
    buffer_append(out, data, length);
    buffer_append(out, "", 1);
}

void wire_put_text(struct buffer *out, const char *text)
{
    wire_put_bytes(out, text, text ? strlen(text) : 0);
}

uint64_t wire_number(struct wire *in)
{
    uint64_t number = 0;
    in->failed |= in->length < sizeof number;
    if (in->failed)
        return 0;
    memcpy(&number, in->data, sizeof number);
    in->data += sizeof number;
    in->length -= sizeof number;
    return number;
}

const char *wire_bytes(struct wire *in, size_t *length)
{
    uint64_t size = wire_number(in);
    in->failed = in->failed || size >= in->length || in->data[size] != '\0';
    *length = in->failed ? 0 : size;
    if (in->failed)
        return "";
    const char *data = in->data;
    in->data += size + 1;
    in->length -= size + 1;
    return data;
}

const char *wire_text(struct wire *in)
{
    size_t length;
    return wire_bytes(in, &length);
}

size_t wire_count(struct wire *in)
{
    uint64_t count = wire_number(in);
    in->failed |= count > in->length / sizeof count;
    return in->failed ? 0 : count;
}
