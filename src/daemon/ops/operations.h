/* The handlers of FUSE requests about files that lie in a source. */
#pragma once

#include "daemon/inode/entry.h"

/* names.c */
void op_lookup(fuse_req_t req, fuse_ino_t dir, const char *name);
void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups);
void op_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *items);
void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device);
void op_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode);
void op_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name);
void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name);
void op_unlink(fuse_req_t req, fuse_ino_t dir, const char *name);
void op_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name);
void op_rename(fuse_req_t req, fuse_ino_t old_dir, const char *old_name, fuse_ino_t new_dir,
               const char *new_name, unsigned flags);

/* attrs.c */
void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int which,
                struct fuse_file_info *info);
void op_access(fuse_req_t req, fuse_ino_t id, int mask);
void op_readlink(fuse_req_t req, fuse_ino_t id);
void op_statfs(fuse_req_t req, fuse_ino_t id);

/* Answers with the attributes of an open file, after the request has changed it. */
void attrs_reply(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
/* fchmod() that takes an O_PATH descriptor too. */
must_check int attrs_set_mode(int fd, mode_t mode);

/* xattr.c */
void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size);
void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size);
void op_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value, size_t size,
                 int flags);
void op_removexattr(fuse_req_t req, fuse_ino_t id, const char *name);

/* dirs.c */
void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info);
void op_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
void op_fsyncdir(fuse_req_t req, fuse_ino_t id, int only_data, struct fuse_file_info *info);

/* files.c */
void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
/* With the name "/", it makes a file without a name (O_TMPFILE). */
void op_create(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
               struct fuse_file_info *info);
void op_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
void op_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info);
/* What op_open() does before it answers. The handle is left in `info`. */
must_check int files_open(const struct call *call, struct node *node, struct fuse_file_info *info);

/* data.c */
void op_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info);
void op_write(fuse_req_t req, fuse_ino_t id, const char *data, size_t size, off_t offset,
              struct fuse_file_info *info);
void op_fsync(fuse_req_t req, fuse_ino_t id, int only_data, struct fuse_file_info *info);
void op_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t length,
                  struct fuse_file_info *info);
void op_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence, struct fuse_file_info *info);
void op_copy_file_range(fuse_req_t req, struct fuse_file_info *from, off_t from_offset,
                        struct fuse_file_info *to, off_t to_offset, size_t length);
void op_poll(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info,
             struct fuse_pollhandle *waiter);

/* locks.c */
void op_getlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock);
void op_setlk(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, struct flock *lock,
              int waits);
void op_flock(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info, int operation);
