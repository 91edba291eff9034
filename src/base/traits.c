#include "base/traits.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/dir.h"

/* Asks for an existing name in the other case. With no name to try, the stricter answer holds. */
static bool probe_folding(int fd)
{
    autodir struct dir dir = dir_open(fd, "");
    bool folds = true;
    const struct dirent *entry;
    for (int tries = 0; folds && tries < 16 && (entry = dir_next(&dir)); tries++) {
        autofree char *name = strdup(entry->d_name);
        char *letter = name;
        while (letter && *letter && !isalpha((unsigned char)*letter))
            letter++;
        if (!letter || !*letter)
            continue;
        *letter ^= 'a' ^ 'A';
        struct stat st;
        folds = fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
    }
    return folds;
}

struct traits traits_of(int fd)
{
    enum {
        ZFS_MAGIC = 0x2fc12fc1,
        BCACHEFS_MAGIC = (int)0xca451a4e,
    };
    struct statfs fs;
    switch (fstatfs(fd, &fs) < 0 ? 0 : (uint32_t)fs.f_type) {
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case (uint32_t)BCACHEFS_MAGIC:
        return (struct traits){.may_fold = true};
    case BTRFS_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case RAMFS_MAGIC:
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
        return (struct traits){0};
    case ZFS_MAGIC:
        return (struct traits){.folds = probe_folding(fd)};
    case MSDOS_SUPER_MAGIC:
    case EXFAT_SUPER_MAGIC:
        return (struct traits){.folds = true};
    default:
        return (struct traits){.remote = true, .folds = probe_folding(fd)};
    }
}

bool traits_dir_folds(int fd)
{
    autoclose int readable = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int flags = 0;
    /* A session can take away the permission to read it, so then the stricter answer holds. */
    return readable < 0 ||
           (ioctl(readable, FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_CASEFOLD_FL));
}
