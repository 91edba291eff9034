/* A request to sbxfs-via. It comes from the sandbox, so nothing in it is trusted. No I/O. */
#pragma once

#include "base/buffer.h"
#include "http/body.h"

enum {
    VIA_HEAD_MAX = 64 << 10,
    VIA_HEADERS_MAX = 256,
};

struct via_rules {
    const char *prefix;      /* the path of the upstream's URL, without a final slash */
    const char *header;      /* the name of the header that gets the key */
    const char *placeholder; /* what the sandbox has in place of the key */
    bool needs_placeholder;  /* processes outside the sandbox can connect too */
};

/* How much of a request's body is yet to come. */
struct via_body {
    struct http_body framing;
    size_t matched; /* how much of "HTTP/" it has had */
    bool has_line_break;
    bool has_begun, is_like_json;
};

struct via_request {
    struct http_head *head;
    bool is_authorized;
    size_t path_length; /* of head->target without its query; 0 if that is no path */
    bool is_old;        /* HTTP/1.0 */
    bool keep_alive, expects_continue;
    struct via_body body;
};

/*
 * Returns 0 if the request may go upstream with the key, and else the status to answer. `request`
 * starts as `= {0}`, and the caller frees its head in either case.
 */
must_check int via_request_parse(struct via_request *request, const struct via_rules *rules,
                                 const char *text, size_t length, struct error *err);
/* Whether a header of the request goes upstream. */
bool via_request_passes(const struct via_request *request, const struct via_rules *rules,
                        const struct http_header *header);
/*
 * Moves up to `size` bytes of the body from the start of `in` to `out`, and returns how many. With
 * 0, the body is done or `in` needs more. A malformed chunk is -EINVAL.
 */
must_check ssize_t via_body_read(struct via_body *body, struct buffer *in, char *out, size_t size);
/*
 * Whether the body so far could pass for the start of a request. An upstream that ignores the body
 * would take it for that, and the next request on that connection, with the key, for the rest.
 */
bool via_body_may_hold_request(const struct via_body *body);

/* Whether a header of a request or a reply is about one connection, or frames the body. */
bool via_is_hop_header(const struct http_head *head, const char *name);
