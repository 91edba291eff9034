/*
 * SHA-256 by OpenSSL, which is loaded at the first use: linking it would add its load time to the
 * start of every program that might one day hash something. Any thread may call.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct sha256_digest {
    char hex[65];
};

struct sha256;

struct sha256 *sha256_begin(struct error *err);
void sha256_add(struct sha256 *hash, const void *data, size_t length);
/* Frees `hash`. `digest` may be NULL, to give up. */
int sha256_end(struct sha256 *hash, struct sha256_digest *digest, struct error *err);

/* The raw SHA-1 or SHA-256, by whether `size` is 20 or 32, for a format that has either. */
must_check int sha_checksum(const void *data, size_t length, unsigned char *checksum, size_t size,
                            struct error *err);

must_check int sha256_of(const void *data, size_t length, struct sha256_digest *digest,
                         struct error *err);
