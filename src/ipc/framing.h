/*
 * Splits a byte stream into JSON requests, in time linear in its length however it is cut up.
 *
 * A request is one JSON object, ended by a newline or by the end of the stream. It may span lines.
 * CRLF, blank lines and a UTF-8 byte order mark are skipped. Strings of a request hold no NUL, and
 * no key is repeated. After a failure the framer passes over the rest of that request and goes on.
 *
 * A failure's code is "limit_exceeded" (-EFBIG) for a request that is too long, "unavailable"
 * (-ENOMEM), or else "invalid_request" (-EINVAL).
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

enum {
    FRAMING_DEPTH = 32,
    FRAMING_VALUES = 1 << 18, /* in one request: each costs far more parsed than as text */
    FRAMING_SESSION_LIMIT = 1 << 20,
    FRAMING_OWNER_LIMIT = 96 << 20,
};

/* Start with `= {.limit = BYTES}`. The rest is private. */
struct framer {
    size_t limit;
    struct buffer text; /* of the unfinished request */
    int state;
    unsigned depth, mark_bytes;
    uint64_t arrays; /* bit N: level N is an array */
    size_t values, lines, column, indent;
    char last; /* byte outside a string, other than white space */
};

/*
 * Takes bytes up to the end of the next request, and moves *data and *length past them. Returns 1
 * with a *request that the caller releases, 0 when all bytes are taken, or a failure. Call again
 * until it returns 0.
 */
must_check int framer_feed(struct framer *framer, const char **data, size_t *length,
                           json_t **request, struct error *err);
/* At the end of the stream: 1 with a request that lacked its newline, 0, or a failure. */
must_check int framer_finish(struct framer *framer, json_t **request, struct error *err);

/* Whether a request has begun whose closing brace is still to come. */
bool framer_is_midway(const struct framer *framer);
/* Drops an unfinished request. The framer can be used again. */
void framer_reset(struct framer *framer);

/* A text that must be exactly one request, such as an argument or an HTTP body. NULL on failure. */
json_t *framing_parse(const char *text, size_t length, size_t limit, struct error *err);
