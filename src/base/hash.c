#include "base/hash.h"

#include <endian.h>
#include <string.h>
#include <sys/auxv.h>

static uint64_t process_key[2];

/* The kernel hands every process 16 random bytes. They are hashed, because libc uses them too. */
__attribute__((constructor)) static void choose_key(void)
{
    const char *random = (const char *)getauxval(AT_RANDOM);
    process_key[0] = hash_stable(random, 16);
    process_key[1] = hash_stable(random + 1, 15);
}

static inline uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[2] += v[1];
    v[0] = rotate(v[0], 32) + v[3];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v);
    v[0] ^= word;
}

static uint64_t siphash(uint64_t k0, uint64_t k1, const char *data, size_t length)
{
    uint64_t v[4] = {k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d, k0 ^ 0x6c7967656e657261,
                     k1 ^ 0x7465646279746573};
    uint64_t word;
    size_t at = 0;
    for (; at + 8 <= length; at += 8) {
        memcpy(&word, data + at, 8);
        absorb(v, le64toh(word));
    }
    for (word = (uint64_t)length << 56; at < length; at++)
        word |= (uint64_t)(unsigned char)data[at] << (at % 8 * 8);
    absorb(v, word);
    v[2] ^= 0xff;
    for (int round = 0; round < 3; round++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t hash_keyed(uint64_t salt, const void *data, size_t length)
{
    return siphash(process_key[0] ^ salt, process_key[1], data, length);
}

uint64_t hash_stable(const void *data, size_t length)
{
    return siphash(0, 0, data, length);
}
