#include "draft/review/apply/codec.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"

int codec_start(struct codec *codec, const struct buffer *text, const char *magic, uint64_t version)
{
    if (!text->data)
        return -EINVAL;
    *codec = (struct codec){NULL, text->data, text->data + text->length};
    uint64_t found;
    int result = codec_skip(codec, magic) ? number_scan(&codec->at, 10, version, &found) : -EINVAL;
    return result == -ERANGE ? -EPROTO : result;
}

bool codec_skip(struct codec *codec, const char *word)
{
    bool is_next = text_starts_with(codec->at, word);
    codec->at += is_next ? strlen(word) : 0;
    return is_next;
}

void codec_text(struct codec *codec, const char **text)
{
    if (codec->out) {
        buffer_append(codec->out, *text, strlen(*text) + 1);
        return;
    }
    const char *stop = memchr(codec->at, '\0', (size_t)(codec->end - codec->at));
    codec->failed |= !stop;
    *text = stop ? codec->at : "";
    codec->at = stop ? stop + 1 : codec->end;
}

void codec_number(struct codec *codec, uint64_t *number)
{
    /* A large apply writes millions of these, and printf() would show in its profile. */
    char digits[17] = "", *first = digits + 16;
    for (uint64_t rest = codec->out ? *number : 0; rest || !*first; rest >>= 4)
        *--first = "0123456789abcdef"[rest & 15];
    const char *text = first;
    codec_text(codec, &text);
    codec->failed |= !codec->out && number_parse(text, 16, UINT64_MAX, number) < 0;
}
