#include "via/reply.h"

#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/socket.h"

static bool send_all(int client, const struct buffer *text)
{
    return !text->failed && socket_send(client, text->data, text->length, -1) == 0;
}

/* Whether a header of this name has another value than `plain`. */
static bool has_other(const struct http_head *head, const char *name, const char *plain)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0 &&
            strcasecmp(head->headers[i].value, plain) != 0)
            return true;
    return false;
}

struct http_head *via_reply_parse(const struct via_mask *mask, struct buffer *text)
{
    via_mask_apply(mask, text);
    autofree struct http_head *head =
        text->failed ? NULL : http_head_parse(text->data, text->length);
    if (!head || head->status < 100 || head->status == 101 || head->has_control ||
        has_other(head, "transfer-encoding", "chunked"))
        return NULL;
    return steal_pointer(&head);
}

/* The Content-Length, if it is certain to be that of the body which libcurl gives; or NULL. */
static const char *length_of(const struct http_head *head)
{
    const char *length = http_head_get(head, "content-length");
    uint64_t number;
    return http_parse_number(length, &number) && !has_other(head, "content-length", length) &&
                   !http_head_get(head, "transfer-encoding") &&
                   !has_other(head, "content-encoding", "identity")
               ? length
               : NULL;
}

bool via_reply_start(struct via_reply *reply, const struct http_head *head, bool keep_alive)
{
    const char *length = length_of(head);
    bool has_body = head->status != 204 && head->status != 304 &&
                    strcmp(reply->request->head->method, "HEAD") != 0;
    reply->started = true;
    reply->is_chunked = has_body && !length && !reply->request->is_old;
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "HTTP/1.1%s\r\n", strchr(head->status_line, ' '));
    for (size_t i = 0; i < head->header_count; i++) {
        const struct http_header *header = &head->headers[i];
        if (*header->name && !via_is_hop_header(head, header->name) &&
            strcasecmp(header->name, "content-encoding") != 0 &&
            strcasecmp(header->name, "accept-ranges") != 0)
            buffer_printf(&text, "%s: %s\r\n", header->name, header->value);
    }
    if (length)
        buffer_printf(&text, "Content-Length: %s\r\n", length);
    buffer_printf(&text, "%s%s\r\n", reply->is_chunked ? "Transfer-Encoding: chunked\r\n" : "",
                  keep_alive ? "" : "Connection: close\r\n");
    return send_all(reply->client, &text);
}

static bool send_all_but(struct via_reply *reply, size_t kept)
{
    size_t length = reply->held.length - kept;
    if (length == 0)
        return !reply->held.failed;
    autobuffer struct buffer text = {0};
    if (reply->is_chunked)
        buffer_printf(&text, "%zx\r\n", length);
    buffer_append(&text, reply->held.data, length);
    buffer_puts(&text, reply->is_chunked ? "\r\n" : "");
    buffer_consume(&reply->held, length);
    return !reply->held.failed && send_all(reply->client, &text);
}

bool via_reply_write(struct via_reply *reply, const char *data, size_t length)
{
    buffer_append(&reply->held, data, length);
    via_mask_apply(reply->mask, &reply->held);
    return send_all_but(reply, via_mask_undecided(reply->mask, &reply->held, false));
}

bool via_reply_flush(struct via_reply *reply)
{
    return send_all_but(reply, via_mask_undecided(reply->mask, &reply->held, true));
}

bool via_reply_end(struct via_reply *reply)
{
    static const char last[] = "0\r\n\r\n";
    return send_all_but(reply, 0) &&
           (!reply->is_chunked || socket_send(reply->client, last, strlen(last), -1) == 0);
}

/* The body has the shape from which the clients of most APIs take a message to show. */
void via_reply_refuse(int client, int status, const char *credential, const char *reason)
{
    autojson json_t *error =
        json_pack("{s{ss so}}", "error", "type", "sbxfs_error", "message",
                  json_sprintf("sbxfs: credential %s: %s", credential, reason));
    autofree char *body = json_dumps(error, JSON_COMPACT);
    autobuffer struct buffer text = {0};
    buffer_printf(&text,
                  "HTTP/1.1 %d Not Passed On\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
                  status, strlen(body ?: "") + 1, body ?: "");
    send_all(client, &text);
}
