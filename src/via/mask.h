/*
 * Overwrites a key with asterisks in what an upstream answers, wherever a stream happens to be cut.
 * Unlike the mask of an exec's output it keeps every length, and so a reply's Content-Length.
 */
#pragma once

#include "base/buffer.h"

/* Starts as `= {0}`, which masks nothing. Any thread may use it. */
struct via_mask {
    char *spellings[3]; /* as it is, in a JSON string, and in a URL */
    size_t count, longest;
    bool in_key[256]; /* the bytes that keys in general have, and any others of this one */
};

/* A key that is shorter than CREDENTIAL_MASKED_MIN is not masked. */
must_check int via_mask_init(struct via_mask *mask, const char *key);
void via_mask_free(struct via_mask *mask);

void via_mask_apply(const struct via_mask *mask, struct buffer *text);
/*
 * How many bytes at the end of `text` have to wait for what follows: the last word, or if the
 * upstream has `paused`, that word from where it starts like the key. Only the key's first bytes
 * count, since a job that has its guesses echoed could else read the key from what is held back.
 */
size_t via_mask_undecided(const struct via_mask *mask, const struct buffer *text, bool paused);
