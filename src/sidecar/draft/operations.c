#include "sidecar/request.h"

const struct op_group draft_op_group = {0};
