#include "http/body.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/number.h"

enum {
    CHUNK_LINE_MAX = 4096,
    SIZE_DIGITS = 16,
};

int http_body_begin(struct http_body *body, const struct http_head *head, struct error *err)
{
    *body = (struct http_body){0};
    bool is_old = strcmp(head->version, "HTTP/1.0") == 0;
    for (size_t i = 0; i < head->header_count; i++) {
        const struct http_header *header = &head->headers[i];
        bool is_length = strcasecmp(header->name, "content-length") == 0;
        if (!*header->name)
            return error_set(err, EINVAL, "a header must be NAME: VALUE, on one line");
        if (!is_length && strcasecmp(header->name, "transfer-encoding") != 0)
            continue;
        if (body->has_length || body->is_chunked)
            return error_set(err, EINVAL,
                             "a request has one Content-Length or one Transfer-Encoding");
        if (is_length && !http_parse_number(header->value, &body->left))
            return error_set(err, EINVAL, "Content-Length must be a number");
        if (!is_length && (is_old || strcasecmp(header->value, "chunked") != 0))
            return error_set(err, EINVAL, "Transfer-Encoding must be chunked, and needs HTTP/1.1");
        body->has_length = is_length;
        body->is_chunked = !is_length;
    }
    body->state = body->is_chunked ? BODY_CHUNK_SIZE : body->left ? BODY_BYTES : BODY_DONE;
    return 0;
}

/* Takes in one line of a chunked body, which has lost its CRLF. Trailers are dropped. */
static int take_line(struct http_body *body, const char *text, size_t length)
{
    char copy[CHUNK_LINE_MAX];
    const char *line = copy;
    *(char *)mempcpy(copy, text, length) = '\0';
    if (strcspn(line, "\r") != length)
        return -EINVAL;
    if (body->state == BODY_TRAILERS) {
        body->dropped += length;
        body->state = length ? BODY_TRAILERS : BODY_DONE;
        return 0;
    }
    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_CHUNK_SIZE;
        return length ? -EINVAL : 0;
    }
    if (number_scan(&line, 16, INT64_MAX, &body->left) < 0 ||
        !strchr(";", line[strspn(line, " \t")]))
        return -EINVAL;
    body->dropped += length - MIN((size_t)(line - copy), SIZE_DIGITS);
    body->state = body->left ? BODY_CHUNK_BYTES : BODY_TRAILERS;
    return 0;
}

ssize_t http_body_read(struct http_body *body, const char **data, const char *end, char *out,
                       size_t size)
{
    size_t moved = 0;
    while (body->state != BODY_DONE && *data != end) {
        const char *at = *data;
        size_t rest = (size_t)(end - at);
        if (body->state == BODY_BYTES || body->state == BODY_CHUNK_BYTES) {
            size_t count = MIN(MIN(rest, size - moved), body->left);
            if (count == 0)
                break;
            memcpy(out + moved, at, count);
            moved += count;
            *data += count;
            if ((body->left -= count) == 0)
                body->state = body->state == BODY_BYTES ? BODY_DONE : BODY_CHUNK_END;
            continue;
        }
        const char *newline = memchr(at, '\n', MIN(rest, CHUNK_LINE_MAX));
        if (!newline && rest < CHUNK_LINE_MAX)
            break;
        if (!newline || newline == at || newline[-1] != '\r' ||
            take_line(body, at, (size_t)(newline - 1 - at)) < 0)
            return -EINVAL;
        *data = newline + 1;
    }
    return (ssize_t)moved;
}
