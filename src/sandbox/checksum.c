#include "sandbox/checksum.h"

#include "base/file.h"
#include "base/program.h"
#include "base/spawn.h"

int checksum_compute(const void *data, size_t length, unsigned char *checksum, size_t size,
                     struct error *err)
{
    autofree char *program = program_find("sbxfs-checksum", err);
    if (!program)
        return -ENOENT;
    /* The child reads this file to its end, and so writes the checksum after the data. */
    autoclose int fd = file_in_memory(&(struct buffer){(char *)data, length});
    if (fd < 0)
        return error_system(err, fd, "cannot compute its checksum");
    char *argv[] = {program, size == 32 ? "SHA-256" : "SHA-1", NULL};
    int status = spawn_wait(spawn_start(&(struct spawn){.argv = argv, SPAWN_FDS(fd, fd)}), 0);
    if (status < 0)
        return error_system(err, status, "cannot run %s", program);
    if (status != 0 || pread(fd, checksum, size, (off_t)length) != (ssize_t)size)
        return error_set(err, EIO, "%s could not compute a %s", program, argv[1]);
    return 0;
}
