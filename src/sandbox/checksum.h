/*
 * The checksum at the end of a git index. A child, `sbxfs-checksum`, computes it. Few runs need
 * one, and linking libcrypto would add its load time to the start of every command.
 */
#pragma once

#include "base/error.h"

/* Writes the raw SHA-1 of `data` to `checksum` if `size` is 20, and its SHA-256 if that is 32. */
must_check int checksum_compute(const void *data, size_t length, unsigned char *checksum,
                                size_t size, struct error *err);
