/* Printing what the sidecar has answered. */
#pragma once

#include "base/json.h"

/* A member of an object; "" if it has no such string. */
const char *output_text(const json_t *object, const char *key);
/* Of a column that has `key` as its heading, and that member of each item below it. */
int output_width(const json_t *items, const char *key);

struct output_time {
    char text[40];
};
struct output_time output_local_time(int64_t ms); /* 2025-01-31 14:05:09 */
struct output_time output_utc_time(int64_t ms);   /* 2025-01-31T13:05:09.250Z */

/* Each prints one line on stdout, in which no name can drive a terminal. */
void output_json(const json_t *value);
void output_line(const char *format, ...) printf_like(1, 2);
bool output_record(const json_t *record); /* of the audit log; false when out of memory */
