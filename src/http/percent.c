/* libcurl has a decoder, but neither the sidecar nor sbxfs-sandbox loads that library. */
#include "http/percent.h"
#include "base/number.h"

void percent_decode(struct buffer *out, const char *text, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        char byte = text[at];
        uint64_t value;
        if (byte == '%' && length - at > 2 &&
            number_parse((char[]){text[at + 1], text[at + 2], '\0'}, 16, 255, &value) == 0) {
            byte = (char)value;
            at += 2;
        }
        buffer_append(out, &byte, 1);
    }
}
