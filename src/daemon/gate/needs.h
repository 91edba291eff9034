/* What each FUSE operation needs of a verdict. An operation that has no row here is not served. */
#pragma once

#include "policy/match/need.h"

struct operation_need {
    enum need need; /* of the node or name that the request is about */
    enum need most; /* if more: what it may ask for in some cases */
    size_t handler; /* its offset in struct fuse_lowlevel_ops */
};

/* NULL if `opcode` has no declared need. */
const struct operation_need *needs_of(uint32_t opcode);
