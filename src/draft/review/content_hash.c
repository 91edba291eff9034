#include "draft/review/content_hash.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

enum {
    BLOCK = 1 << 16
};

static void add_block(struct sha256 *sum, uint64_t at, const char *data, size_t length)
{
    if (data[0] == 0 && memcmp(data, data + 1, length - 1) == 0)
        return;
    uint64_t offset = htole64(at);
    sha256_add(sum, &offset, sizeof offset);
    sha256_add(sum, data, length);
}

int content_hash_of_bytes(const char *data, size_t length, struct sha256_digest *hash)
{
    struct sha256 *sum = sha256_begin(NULL);
    if (!sum)
        return -ENOMEM;
    for (size_t at = 0; at < length; at += BLOCK)
        add_block(sum, at, data + at, MIN(length - at, BLOCK));
    return sha256_end(sum, hash, NULL);
}

static int add_file(struct sha256 *sum, int fd, uint64_t size)
{
    autofree char *block = malloc(BLOCK);
    if (!block)
        return -ENOMEM;
    for (uint64_t at = 0; at < size; at += BLOCK) {
        off_t data = size > BLOCK ? lseek(fd, (off_t)at, SEEK_DATA) : 0;
        if ((data < 0 && errno == ENXIO) || data >= (off_t)size)
            break;
        if (data > (off_t)at)
            at = (uint64_t)(data - data % BLOCK);
        size_t length = MIN(size - at, BLOCK);
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, length, (off_t)at));
        if (got != (ssize_t)length)
            return got < 0 ? -errno : -ESTALE;
        add_block(sum, at, block, length);
    }
    return 0;
}

int content_hash_of_file(int fd, uint64_t size, struct sha256_digest *hash)
{
    struct sha256 *sum = sha256_begin(NULL);
    if (!sum)
        return -ENOMEM;
    int result = add_file(sum, fd, size), ended = sha256_end(sum, hash, NULL);
    return result ?: ended;
}
