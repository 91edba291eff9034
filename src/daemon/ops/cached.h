/*
 * The requests about open files on a connection that `is_cached`. They come without a handle, so
 * each gets one (daemon/inode/kept.h) and goes on to the handler that other connections use.
 */
#pragma once

#include <fuse_lowlevel.h>

/* An operation that it lacks is served as on any other connection. */
extern const struct fuse_lowlevel_ops cached_operations;

void cached_copy_file_range(fuse_req_t req, fuse_ino_t from_id, off_t from_offset,
                            struct fuse_file_info *from, fuse_ino_t to_id, off_t to_offset,
                            struct fuse_file_info *to, size_t length);
