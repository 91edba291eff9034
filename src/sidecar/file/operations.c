#include "sidecar/request.h"

const struct op_group file_op_group = {0};
