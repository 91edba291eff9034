/* libcurl has a decoder, but neither the sidecar nor sbxfs-sandbox loads that library. */
#include "http/percent.h"

#include <ctype.h>

void percent_decode(struct buffer *out, const char *text, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        char byte = text[at];
        if (byte == '%' && length - at > 2 && isxdigit((unsigned char)text[at + 1]) &&
            isxdigit((unsigned char)text[at + 2])) {
            byte = (char)strtoul((char[]){text[at + 1], text[at + 2], '\0'}, NULL, 16);
            at += 2;
        }
        buffer_append(out, &byte, 1);
    }
}
