
#include "sidecar/exec/mask.h"

#include <string.h>
#include <sys/param.h>

static void cover(struct mask *mask, const char *secret)
{
    const char *text = mask->pending.data, *end = text + mask->pending.length;
    size_t length = strlen(secret);
    for (const char *at = text; (at = memmem(at, (size_t)(end - at), secret, length)); at++)
        memset(mask->covered.data + (at - text), true, length);
}

/* The longest end of the pending text with which `secret` begins. */
static size_t unfinished(const struct buffer *pending, const char *secret)
{
    for (size_t length = MIN(strlen(secret) - 1, pending->length); length > 0; length--)
        if (memcmp(pending->data + pending->length - length, secret, length) == 0)
            return length;
    return 0;
}

static void let_through(struct mask *mask, size_t length, struct buffer *out)
{
    const char *covered = mask->covered.data;
    for (size_t at = 0; at < length;) {
        const char *change = memchr(covered + at, !covered[at], length - at);
        size_t end = change ? (size_t)(change - covered) : length;
        if (!covered[at])
            buffer_append(out, mask->pending.data + at, end - at);
        else if (!mask->in_secret)
            buffer_puts(out, MASK_TEXT);
        mask->in_secret = covered[at];
        at = end;
    }
    buffer_consume(&mask->pending, length);
    buffer_consume(&mask->covered, length);
}

void mask_feed(struct mask *mask, const char *data, size_t length, struct buffer *out)
{
    char *flags = buffer_reserve(&mask->covered, length);
    if (flags)
        buffer_append(&mask->pending, data, length);
    if (!flags || mask->pending.failed) {
        out->failed = true;
        return;
    }
    memset(flags, false, length);
    mask->covered.length += length;
    size_t kept = 0;
    for (size_t i = 0; i < mask->count; i++) {
        cover(mask, mask->secrets[i]);
        size_t start = unfinished(&mask->pending, mask->secrets[i]);
        kept = MAX(kept, start);
    }
    let_through(mask, mask->pending.length - kept, out);
}

void mask_flush(struct mask *mask, struct buffer *out)
{
    let_through(mask, mask->pending.length, out);
}

void mask_free(struct mask *mask)
{
    buffer_free(&mask->pending);
    buffer_free(&mask->covered);
}
