#include "base/file_copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/file.h"

static int copy_range(int from, int to, off_t at, off_t end)
{
    while (at < end) {
        size_t length = (size_t)(end - at < 1 << 30 ? end - at : 1 << 30);
        off_t out = at;
        ssize_t copied = copy_file_range(from, &at, to, &out, length, 0);
        if (copied <= 0)
            copied = lseek(to, at, SEEK_SET) < 0 ? -1 : sendfile(to, from, &at, length);
        if (copied == 0)
            break; /* the file has shrunk */
        if (copied < 0 && errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_copy(int from, int to)
{
    struct stat st;
    if (fstat(from, &st) < 0)
        return -errno;
    if (st.st_size == 0 || ioctl(to, FICLONE, from) == 0)
        return 0;
    if (st.st_blocks * 512 >= st.st_size)
        return copy_range(from, to, 0, st.st_size);
    for (off_t at = 0; at < st.st_size;) {
        off_t data = lseek(from, at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        off_t hole = data < 0 ? -1 : lseek(from, data, SEEK_HOLE);
        off_t end = hole <= at || hole > st.st_size ? st.st_size : hole;
        int result = copy_range(from, to, data < 0 ? at : data, end);
        if (result < 0)
            return result;
        at = end;
    }
    return ftruncate(to, st.st_size) < 0 ? -errno : 0;
}

bool file_can_reflink(int from, int dir)
{
    autoclose int trial = file_open_beneath(dir, "", O_WRONLY | O_TMPFILE, 0600, 0);
    return trial >= 0 && ioctl(trial, FICLONE, from) == 0;
}

int64_t file_copy_stream(int from, int to, uint64_t limit, file_chunk_fn *each, void *context)
{
    enum {
        CHUNK = 1 << 18
    };
    autofree char *chunk = malloc(CHUNK);
    if (!chunk)
        return -ENOMEM;
    uint64_t copied = 0;
    while (copied < limit) {
        ssize_t got = TEMP_FAILURE_RETRY(read(from, chunk, MIN(limit - copied, CHUNK)));
        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        int result = each ? each(context, chunk, (size_t)got) : 0;
        if (result < 0 || (result = file_write_all(to, chunk, (size_t)got)) < 0)
            return result;
        copied += (uint64_t)got;
    }
    return (int64_t)copied;
}
