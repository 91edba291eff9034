/* Bearer tokens and random names, in lower-case hexadecimal. */
#pragma once

#include "base/sha256.h"

enum {
    TOKEN_LENGTH = 64, /* 32 random bytes */
    RANDOM_NAME_LENGTH = 32,
    DIGEST_LENGTH = 64,
    /* A token that its owner chose. */
    TOKEN_FILE_SHORTEST = 32,
    TOKEN_FILE_LONGEST = 1024,
};

/* Writes `length` random digits, at most TOKEN_LENGTH, and a NUL. */
must_check int token_random(char *text, size_t length, struct error *err);
/* Whether `text` is exactly `length` digits. */
bool token_is_hex(const char *text, size_t length);

/*
 * The one word in a file, which the caller frees. It is fit for an HTTP header. No message quotes
 * the file's content.
 */
char *token_read_file(const char *path, struct error *err);

/* What is stored of a token. If hashing fails, the digest is empty. */
struct sha256_digest token_digest(const char *token);
/* Takes the same time wherever they differ. An empty digest matches nothing. */
bool token_matches(const struct sha256_digest *offered, const struct sha256_digest *stored);
