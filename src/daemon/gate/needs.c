#include "daemon/gate/needs.h"

#include <fuse_lowlevel.h>

#include "daemon/kernel/protocol.h"

#define HANDLER(name) .handler = offsetof(struct fuse_lowlevel_ops, name)

static const struct operation_need needs[] = {
    /* The directory must be readable. The name itself only must not be hidden. */
    [FUSE_LOOKUP] = {NEED_READ, HANDLER(lookup)},
    /* A file that is open can always be described. */
    [FUSE_GETATTR] = {NEED_STAT, HANDLER(getattr)},
    [FUSE_ACCESS] = {NEED_STAT, HANDLER(access)},
    [FUSE_READLINK] = {NEED_READ, HANDLER(readlink)},
    [FUSE_GETXATTR] = {NEED_READ, HANDLER(getxattr)},
    [FUSE_LISTXATTR] = {NEED_READ, HANDLER(listxattr)},
    [FUSE_OPENDIR] = {NEED_READ, HANDLER(opendir)},
    [FUSE_READDIRPLUS] = {NEED_READ, HANDLER(readdirplus)},
    [FUSE_FSYNCDIR] = {NEED_READ, HANDLER(fsyncdir)},
    /* An open for writing, or with O_TRUNC, needs more. */
    [FUSE_OPEN] = {NEED_READ, NEED_WRITE, HANDLER(open)},

    [FUSE_CREATE] = {NEED_WRITE, HANDLER(create)},
    [KERNEL_TMPFILE] = {NEED_WRITE, HANDLER(create)},
    [FUSE_MKNOD] = {NEED_WRITE, HANDLER(mknod)},
    [FUSE_MKDIR] = {NEED_WRITE, HANDLER(mkdir)},
    [FUSE_SYMLINK] = {NEED_WRITE, HANDLER(symlink)},
    [FUSE_UNLINK] = {NEED_WRITE, HANDLER(unlink)},
    [FUSE_RMDIR] = {NEED_WRITE, HANDLER(rmdir)},
    [FUSE_SETATTR] = {NEED_WRITE, HANDLER(setattr)},
    [FUSE_SETXATTR] = {NEED_WRITE, HANDLER(setxattr)},
    [FUSE_REMOVEXATTR] = {NEED_WRITE, HANDLER(removexattr)},
    /* Of both names. */
    [FUSE_LINK] = {NEED_WRITE, HANDLER(link)},
    [FUSE_RENAME] = {NEED_WRITE, HANDLER(rename)},
    [FUSE_RENAME2] = {NEED_WRITE, HANDLER(rename)},

    /* On an open file. Each is checked again, because a reload can change the verdict. */
    [FUSE_READ] = {NEED_READ, HANDLER(read)},
    [FUSE_LSEEK] = {NEED_READ, HANDLER(lseek)},
    [FUSE_FSYNC] = {NEED_READ, HANDLER(fsync)},
    [FUSE_WRITE] = {NEED_WRITE, HANDLER(write)},
    [FUSE_FALLOCATE] = {NEED_WRITE, HANDLER(fallocate)},
    /* Of the destination. The other file must be readable. */
    [FUSE_COPY_FILE_RANGE] = {NEED_WRITE, HANDLER(copy_file_range)},
    /* Also for flock(2). A draft copies a file that the session may write before it is locked. */
    [FUSE_GETLK] = {NEED_READ, NEED_WRITE, HANDLER(getlk)},
    [FUSE_SETLK] = {NEED_READ, NEED_WRITE, HANDLER(setlk)},
    [FUSE_SETLKW] = {NEED_READ, NEED_WRITE, HANDLER(flock)},

    /* These neither read nor change a file, and the gate lets them reach none. */
    [FUSE_INIT] = {NEED_NOTHING, HANDLER(init)},
    [FUSE_FORGET] = {NEED_NOTHING, HANDLER(forget)},
    [FUSE_BATCH_FORGET] = {NEED_NOTHING, HANDLER(forget_multi)},
    [FUSE_STATFS] = {NEED_NOTHING, HANDLER(statfs)},
    [FUSE_POLL] = {NEED_NOTHING, HANDLER(poll)},
    [FUSE_FLUSH] = {NEED_NOTHING, HANDLER(flush)},
    [FUSE_RELEASE] = {NEED_NOTHING, HANDLER(release)},
    [FUSE_RELEASEDIR] = {NEED_NOTHING, HANDLER(releasedir)},
};

const struct operation_need *needs_of(uint32_t opcode)
{
    bool is_declared = opcode < ARRAY_SIZE(needs) && needs[opcode].need != NEED_UNDECLARED;
    return is_declared ? &needs[opcode] : NULL;
}
