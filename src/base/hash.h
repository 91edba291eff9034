/* SipHash-1-3, for tables whose keys a session chooses and for short stable names. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Keyed at random for each process. `salt` tells apart equal bytes, such as a name's directory. */
uint64_t hash_keyed(uint64_t salt, const void *data, size_t length);
/* The same in every process and release: stored names depend on it. */
uint64_t hash_stable(const void *data, size_t length);
