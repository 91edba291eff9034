/* XXH3-128 over each block that is not all zeros, after its offset, so holes need no reading. */
#include "draft/checksum.h"

#include <endian.h>
#include <string.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/cleanup.h"

enum {
    BLOCK = 1 << 16
};

static bool is_all_zeros(const char *data, size_t length)
{
    return data[0] == 0 && memcmp(data, data + 1, length - 1) == 0;
}

struct checksum checksum_file(int fd)
{
    struct checksum sum = {0};
    struct stat st;
    autofree char *block = malloc(BLOCK);
    if (!block || fstat(fd, &st) < 0 ||
        (st.st_size > CHECKSUM_DATA_MAX && st.st_blocks > CHECKSUM_DATA_MAX / 512))
        return sum;
    XXH3_state_t state = {0};
    XXH3_128bits_reset(&state);
    for (off_t at = 0, blocks = 0; at < st.st_size; at += BLOCK) {
        off_t data = lseek(fd, at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        at = data > at ? data - data % BLOCK : at;
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, BLOCK, at));
        if (got <= 0 || (got < BLOCK && at + got != st.st_size) ||
            ++blocks > CHECKSUM_DATA_MAX / BLOCK)
            return sum;
        if (is_all_zeros(block, (size_t)got))
            continue;
        uint64_t offset = htole64((uint64_t)at);
        XXH3_128bits_update(&state, &offset, sizeof offset);
        XXH3_128bits_update(&state, block, (size_t)got);
    }
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
    memcpy(sum.bytes, canonical.digest, sizeof sum.bytes);
    sum.is_known = true;
    return sum;
}
