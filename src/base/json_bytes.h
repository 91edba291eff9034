/* Any bytes as a member of a JSON object: NAME if they are text, else NAME_base64. */
#pragma once

#include "base/json.h"

/* Text is UTF-8 without NUL that escaping would not blow up. Fails only with -ENOMEM. */
must_check int json_set_bytes(json_t *object, const char *name, const char *data, size_t length);
