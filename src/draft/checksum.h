/*
 * A checksum of a file's content, which tells a change of content from a change of times where the
 * content is too large to keep. Records store it, so it must stay the same in every release. It is
 * not cryptographic: a session that forges one only loses its own change.
 */
#pragma once

#include <stdbool.h>

enum {
    /* Removing a file reads it, and must not take long. Holes do not count. */
    CHECKSUM_DATA_MAX = 256 << 20
};

struct checksum {
    bool is_known;
    unsigned char bytes[16];
};

/* Unknown if the file cannot be read or has more data than the limit. It moves the file offset. */
struct checksum checksum_file(int fd);
