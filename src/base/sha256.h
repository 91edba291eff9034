/*
 * SHA-256 by OpenSSL. A program that calls these links libcrypto, and pays for loading it at every
 * start, so `sbxfs` and the programs of a sandbox must not. Any thread may call.
 */
#pragma once

#include "base/error.h"

struct sha256_digest {
    char hex[65];
};

struct sha256;

struct sha256 *sha256_begin(struct error *err);
void sha256_add(struct sha256 *hash, const void *data, size_t length);
/* Frees `hash`. `digest` may be NULL, to give up. */
int sha256_end(struct sha256 *hash, struct sha256_digest *digest, struct error *err);

must_check int sha256_of(const void *data, size_t length, struct sha256_digest *digest,
                         struct error *err);
