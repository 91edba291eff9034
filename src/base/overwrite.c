#include "base/overwrite.h"

#include <sys/param.h>
#include <sys/stat.h>

/* Writes the bytes of `data` from `from` to `to`, and adds those that it wrote to *count. */
static int write_part(int fd, off_t offset, const char *data, size_t from, size_t to, size_t *count)
{
    while (from < to) {
        ssize_t written =
            TEMP_FAILURE_RETRY(pwrite(fd, data + from, to - from, offset + (off_t)from));
        if (written < 0)
            return -errno;
        from += (size_t)written;
        *count += (size_t)written;
    }
    return 0;
}

int file_overwrite(int fd, off_t offset, const void *data, size_t length, bool truncates,
                   bool *is_mixed)
{
    *is_mixed = false;
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;
    size_t shared = st.st_size > offset ? MIN((uint64_t)(st.st_size - offset), length) : 0;
    size_t added = 0, replaced = 0;
    int result = write_part(fd, offset, data, shared, length, &added)
                     ?: write_part(fd, offset, data, 0, shared, &replaced);
    if (result == 0 && truncates && ftruncate(fd, offset + (off_t)length) < 0)
        result = -errno;
    if (result < 0)
        *is_mixed = (added > 0 && ftruncate(fd, st.st_size) < 0) || replaced > 0;
    return result;
}
