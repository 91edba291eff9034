/*
 * SHA-256 over each block of a content that is not all zeros, after its offset, so that holes need
 * no reading. A file and the same bytes in memory have the same hash. The size is not a part of it.
 */
#pragma once

#include "base/sha256.h"

must_check int content_hash_of_bytes(const char *data, size_t length, struct sha256_digest *hash);
/* Of the first `size` bytes; -ESTALE if the file has fewer. */
must_check int content_hash_of_file(int fd, uint64_t size, struct sha256_digest *hash);
