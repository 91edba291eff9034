/*
 * The encoding of the journal and of undo records: fields that each end with a NUL, with numbers
 * in hexadecimal. One call reads or writes, so the two cannot disagree on the order of the fields.
 */
#pragma once

#include "base/buffer.h"

struct codec {
    struct buffer *out; /* NULL when reading */
    const char *at, *end;
    bool failed; /* a field was missing or malformed */
};

/*
 * Starts to read `text`, after `magic` and a decimal version. -EPROTO if that is above `version`,
 * -EINVAL if there is none.
 */
must_check int codec_start(struct codec *codec, const struct buffer *text, const char *magic,
                           uint64_t version);
/* Passes over `word` if that comes next. */
bool codec_skip(struct codec *codec, const char *word);
/* A text that was read points into the input. */
void codec_text(struct codec *codec, const char **text);
void codec_number(struct codec *codec, uint64_t *number);
