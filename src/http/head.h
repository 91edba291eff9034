/*
 * The head of an HTTP/1.1 request. The grammar is strict, so that a proxy in front cannot see the
 * end of a request elsewhere: lines end in CRLF, none is folded, and a body has a Content-Length.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    HTTP_HEAD_LIMIT = 8192,
    HTTP_HEADER_LIMIT = 64,
};

struct http_header {
    const char *name, *value;
};

struct http_head {
    const char *method;
    const char *path;  /* as sent: nothing is percent-decoded */
    const char *query; /* "" if there is none */
    uint64_t body_length;
    bool keep_alive;
    bool expects_continue;
    size_t header_count;
    struct http_header headers[HTTP_HEADER_LIMIT];
    char text[]; /* what the strings point into */
};

/*
 * `text` runs up to and including the empty line. Returns a head that the caller frees, or NULL
 * with the *status to answer.
 */
struct http_head *http_head_parse(const char *text, size_t length, int *status, struct error *err);

/* The value of a header, in any letter case of its name; or NULL. */
const char *http_head_get(const struct http_head *head, const char *name);
/* Copies a query parameter into `value`. False if it is missing or does not fit. */
bool http_head_query(const struct http_head *head, const char *name, char *value, size_t size);

/* Decimal digits and nothing else, below 10^18. False for NULL. */
bool http_parse_number(const char *text, uint64_t *number);
