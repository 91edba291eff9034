/* The audit log's records, as log.read sends them, for people to read. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* Appends one line, with its newline. No name in the record can end it or drive a terminal. */
void record_format(const json_t *record, struct buffer *line);
