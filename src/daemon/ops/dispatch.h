/* The handlers that libfuse calls. daemon/gate/needs.c has a row for each. */
#pragma once

#include <fuse_lowlevel.h>

extern const struct fuse_lowlevel_ops dispatch_operations;
