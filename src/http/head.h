/*
 * The head of an HTTP/1 request or response, for the hub and the proxy. The parser takes any bytes
 * and records what is wrong with them, since the two differ in what they put up with.
 */
#pragma once

#include "base/error.h"

/* A line that is not NAME: VALUE has the name "", and all its text as the value. */
struct http_header {
    const char *name, *value;
};

struct http_head {
    /* NULL unless the first line is METHOD TARGET VERSION, without a control character. */
    char *method, *target, *version;
    /* 0 and NULL unless the first line is that of a response. */
    int status;
    const char *status_line;
    bool has_control; /* a control character other than a tab, NUL included */
    bool has_bare_lf; /* a line that does not end in CRLF */

    /* http_head_check() sets these. */
    const char *path;  /* as sent: nothing is percent-decoded */
    const char *query; /* "" if there is none */
    bool keep_alive;
    bool expects_continue;

    size_t header_count;
    struct http_header headers[]; /* the text that the strings point into follows */
};

/* The length of the head at the start of `data`, with its empty line; 0 if that is yet to come. */
size_t http_head_length(const char *data, size_t length);
/* Parses up to the first empty line. The caller frees the head; NULL when out of memory. */
struct http_head *http_head_parse(const char *text, size_t length);
/* Whether it is a request of HTTP/1.1 or HTTP/1.0. */
bool http_head_is_request(const struct http_head *head);

/*
 * The server's rules for a request. They are strict, so that a proxy in front cannot see the end of
 * a request elsewhere: lines end in CRLF, and none is folded. A target may be a whole URL.
 * Returns 0, or the status to answer.
 */
must_check int http_head_check(struct http_head *head, struct error *err);

/* The value of a header, in any letter case of its name; or NULL. */
const char *http_head_get(const struct http_head *head, const char *name);
/* Copies a query parameter into `value`. False if it is missing or does not fit. */
bool http_head_query(const struct http_head *head, const char *name, char *value, size_t size);

/* Decimal digits and nothing else, below 10^18. False for NULL. */
bool http_parse_number(const char *text, uint64_t *number);
