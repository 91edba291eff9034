/*
 * The fields of an agent's settings file: JSON with comments, TOML, YAML's top level, or .env, by
 * the file's name. A field's name is the keys that lead to it, with FIELD_STEP between them.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

#define FIELD_STEP "\n" /* a key may have dots in it */

enum {
    FIELDS_SIZE_MAX = 32 << 20,
    /* For a file that a job can write. Parsed, JSON can take a hundred times its size. */
    FIELDS_JOB_SIZE_MAX = 2 << 20,
};

/*
 * Returns whether to keep the field. `value` is a text without its quotes, or anything else as the
 * file spells it. A list is one field.
 */
typedef bool field_fn(void *context, const char *name, const char *value);

bool fields_have_format(const char *path);
/* Writes the fields that `keep` accepts to `out`. Comments are left out: old keys lie in them. */
must_check int fields_filter(const char *path, const struct buffer *content, field_fn *keep,
                             void *context, struct buffer *out, struct error *err);
/* An empty file is an empty object. No message quotes the content. */
json_t *fields_parse_json(const char *path, const struct buffer *content, struct error *err);
