/*
 * The control directory. Its files are byte pipes to the sidecar: the daemon looks at none of what
 * passes, and a request that waits for the sidecar holds no thread.
 *
 * Functions that return 0 or nothing have seen to the request's answer.
 */
#pragma once

#include "daemon/inode/entry.h"

/* False for the names that the daemon serves itself: inbox and outbox. */
bool control_look_up(const struct call *call, const struct parent_dir *parent, const char *name);
must_check int control_get_attributes(const struct call *call, struct node *node);
/* This one only returns its result. */
must_check int control_access(const struct call *call, const struct node *node, int mask);
must_check int control_open_directory(const struct call *call, struct node *node,
                                      const struct fuse_file_info *info);
must_check int control_open(const struct call *call, struct node *node,
                            const struct fuse_file_info *info);

void control_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info);
void control_write(fuse_req_t req, const char *data, size_t size,
                   const struct fuse_file_info *info);
void control_flush(fuse_req_t req, const struct fuse_file_info *info);
/* Takes over `waiter`, which may be NULL. */
void control_poll(fuse_req_t req, const struct fuse_file_info *info,
                  struct fuse_pollhandle *waiter);
/* The caller answers. */
void control_release(const struct fuse_file_info *info);

/* For daemon_feed(). It takes over *socket if it succeeds. */
bool control_feed(uint64_t id, int *socket);
/* Wakes those who poll the open file `id`, or with 0 any. */
void control_wake(uint64_t id);
/* Closes the connection's open control files. */
void control_end(const struct connection *connection);
