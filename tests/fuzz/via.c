/*
 * A request that sbxfs-via would pass on must stay below the URL's path and keep to its own lines,
 * and its body must read the same however it is cut. No reply may show the key.
 */
#include <string.h>
#include <strings.h>

#include "base/path.h"
#include "http/percent.h"
#include "via/reply.h"

#define KEY "sk-0123/456789"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct via_rules rules = {"/v1", "x-api-key", "placeholder"};

static void check_head(const struct via_request *request)
{
    const struct http_head *head = request->head;
    autobuffer struct buffer path = {0};
    percent_decode(&path, head->target, request->path_length);
    autofree char *normal = path_normalize(path.data);
    if (!path_below(normal, rules.prefix) || strpbrk(head->target, " \t\r\n") ||
        strpbrk(head->method, " \t\r\n") || strcasecmp(head->method, "TRACE") == 0)
        abort();
    for (const struct http_header *each = head->headers; each < head->headers + head->header_count;
         each++) {
        static const char *const own[] = {
            "", "host", "content-length", "transfer-encoding", "x-api-key", "accept-encoding"};
        if (!via_request_passes(request, &rules, each))
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(own); i++)
            if (strcasecmp(each->name, own[i]) == 0)
                abort();
        if (strpbrk(each->name, " \t\r\n:;") || strpbrk(each->value, "\r\n"))
            abort();
    }
}

/* Appends the body, and returns how many bytes follow it; -1 if it is malformed or not whole. */
static ssize_t read_body(struct via_body body, const char *text, size_t length, size_t piece,
                         struct buffer *out)
{
    autobuffer struct buffer in = {0};
    char room[7];
    size_t fed = 0;
    while (body.framing.state != BODY_DONE) {
        ssize_t moved = via_body_read(&body, &in, room, sizeof room);
        if (moved < 0 || (moved == 0 && fed == length && body.framing.state != BODY_DONE))
            return -1;
        buffer_append(out, room, (size_t)moved);
        size_t more = moved ? 0 : piece < length - fed ? piece : length - fed;
        buffer_append(&in, text + fed, more);
        fed += more;
    }
    return (ssize_t)(in.length + length - fed);
}

static void check_body(const struct via_request *request, const char *text, size_t length)
{
    autobuffer struct buffer whole = {0}, cut = {0};
    ssize_t rest = read_body(request->body, text, length, length, &whole);
    if (rest != read_body(request->body, text, length, 1, &cut))
        abort();
    if (rest >= 0 &&
        (whole.length != cut.length ||
         (whole.length && memcmp(whole.data, cut.data, whole.length) != 0) ||
         (request->body.framing.has_length && whole.length != request->body.framing.left)))
        abort();
}

static void check_mask(const char *text, size_t size)
{
    struct via_mask mask = {0};
    autobuffer struct buffer held = {0}, sent = {0};
    if (via_mask_init(&mask, KEY) < 0)
        abort();
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = 1 + (unsigned char)text[at] % 9;
        buffer_append(&held, text + at, piece < size - at ? piece : size - at);
        via_mask_apply(&mask, &held);
        size_t length = held.length - via_mask_undecided(&mask, &held, piece % 2);
        buffer_append(&sent, held.data, length);
        buffer_consume(&held, length);
    }
    buffer_append(&sent, held.data, held.length);
    if (sent.length != size || memmem(sent.data, size, KEY, strlen(KEY)))
        abort();
    free(via_reply_parse(&mask, &sent));
    via_mask_free(&mask);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    size_t length = http_head_length(text, size);
    if (length == 0)
        return 0;
    struct via_request request = {0};
    if (via_request_parse(&request, &rules, text, length, NULL) == 0) {
        check_head(&request);
        check_body(&request, text + length, size - length);
    }
    free(request.head);
    check_mask(text, size);
    return 0;
}
