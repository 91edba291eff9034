/*
 * The one place that reads or changes the bytes that pass between the kernel and libfuse. The
 * oldest supported libfuse knows neither passthrough, O_TMPFILE nor the second word of INIT's
 * flags, so those are filled in on the way through. Everything here is about the request that the
 * calling thread is serving.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "daemon/kernel/connection.h"

/* Makes libfuse send its replies through here. */
extern const struct fuse_custom_io patch_io;

/* Before libfuse decodes `request`, which has KERNEL_REQUEST_MAX bytes of room. */
void patch_begin(struct connection *connection, char *request, size_t length);
/* After it. Returns the `fh` of a file that was opened for a reply that got lost; else 0. */
uint64_t patch_end(void);

struct open_mode {
    uint32_t flags; /* FOPEN_* */
    int32_t backing_id;
};

/* For the reply to an open or a create. */
void patch_open_reply(struct open_mode mode);
/*
 * Answers a read with the file's own pages, which saves a copy. False if that did not work, as at
 * the end of a file; then nothing was sent.
 */
bool patch_splice_reply(fuse_req_t req, int fd, size_t size, off_t offset);

uint64_t request_unique(void);
/* KERNEL_TRANSFER_MAX bytes, for a handler that is done with the request's own. */
char *request_scratch(void);
