#include "via/request.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "http/percent.h"

enum {
    DECODINGS_MAX = 4,
};

#define refuse(err, status, ...) (error_fill(err, EINVAL, "", __VA_ARGS__), status)

#define VERSION_START "HTTP/"
#define HOP_HEADERS                                                                                \
    "connection, keep-alive, proxy-connection, proxy-authorization, proxy-authenticate, te, "      \
    "trailer, transfer-encoding, upgrade, http2-settings, content-length, expect, alt-svc"
/* With these, a server may take the request for one to another host, path or method. */
#define STEERING_HEADERS                                                                           \
    "host, forwarded, x-forwarded-host, x-forwarded-server, x-forwarded-prefix, x-forwarded-uri, " \
    "x-host, x-original-host, x-original-url, x-original-uri, x-rewrite-url, x-http-method, "      \
    "x-http-method-override, x-method-override"
/* With these, a reply could hold the key in a form or in pieces that the mask does not know. */
#define RECODING_HEADERS "accept-encoding, accept-charset, range, if-range"

/* Servers that follow CGI read an underscore in a name as a hyphen. */
static bool is_same_name(const char *a, size_t length, const char *b)
{
    if (strlen(b) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (strncasecmp(a + i, b + i, 1) != 0 && !(strchr("-_", a[i]) && strchr("-_", b[i])))
            return false;
    return true;
}

static bool list_has(const char *list, const char *name)
{
    for (size_t length; *(list += strspn(list, ", \t")); list += length)
        if (is_same_name(list, length = strcspn(list, ", \t"), name))
            return true;
    return false;
}

static bool connection_names(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (strcasecmp(head->headers[i].name, "connection") == 0 &&
            list_has(head->headers[i].value, name))
            return true;
    return false;
}

bool via_is_hop_header(const struct http_head *head, const char *name)
{
    return list_has(HOP_HEADERS, name) || connection_names(head, name);
}

/* Its time does not tell how much of a guess was right. */
static bool has_placeholder(const char *value, const char *placeholder)
{
    size_t length = strlen(placeholder), size = strlen(value);
    bool found = false;
    for (size_t at = 0; at + length <= size; at++) {
        unsigned char difference = 0;
        for (size_t i = 0; i < length; i++)
            difference |= (unsigned char)(value[at + i] ^ placeholder[i]);
        found |= difference == 0;
    }
    return found;
}

bool via_request_passes(const struct via_request *request, const struct via_rules *rules,
                        const struct http_header *header)
{
    return !via_is_hop_header(request->head, header->name) &&
           !list_has(STEERING_HEADERS ", " RECODING_HEADERS, header->name) &&
           !list_has(rules->header, header->name) &&
           !has_placeholder(header->value, rules->placeholder);
}

/* Some servers also take a backslash for a slash, or ignore what follows a ; or a space. */
static bool has_dot_segment(const char *path)
{
    for (; *path; path++) {
        size_t dots = strchr("/\\", *path) ? strspn(path + 1, ".") : 0;
        if (dots && strchr("/\\;?# ", path[1 + dots]))
            return true;
    }
    return false;
}

static bool is_plain_text(const struct buffer *text)
{
    for (size_t i = 0; i < text->length; i++)
        if ((unsigned char)text->data[i] < ' ')
            return false;
    return text_is_utf8(text->data, text->length);
}

/* Each server in a chain may decode the path once more. */
static bool may_climb(const char *path, size_t length)
{
    autobuffer struct buffer text = {0};
    buffer_append(&text, path, length);
    for (int i = 0; i < DECODINGS_MAX; i++) {
        if (text.failed || !is_plain_text(&text) || has_dot_segment(text.data))
            return true;
        struct buffer decoded = {0};
        percent_decode(&decoded, text.data, text.length);
        bool is_final = decoded.length == text.length && !decoded.failed;
        buffer_free(&text);
        text = decoded;
        if (is_final)
            return false;
    }
    return true;
}

static int check_target(const struct via_request *request, const struct via_rules *rules,
                        struct error *err)
{
    const char *target = request->head->target;
    if (list_has("CONNECT, TRACE, TRACK", request->head->method))
        return refuse(err, 405, "%s is not passed on", request->head->method);
    if (*target != '/')
        return refuse(err, 400, "this is no proxy: a request must name a path, not a host");
    for (const char *at = target; *at; at++)
        if (*at <= ' ' || *at > '~' || *at == '#')
            return refuse(err, 400, "the request's path has a character that needs %%-encoding");
    if (!text_starts_with(target, rules->prefix) || !strchr("/?", target[strlen(rules->prefix)]))
        return refuse(err, 403, "the key is only for paths below %s", rules->prefix);
    if (may_climb(target, request->path_length))
        return refuse(err, 403, "a path must be text without . or .. in it, however encoded");
    return 0;
}

/* The body is framed anew for the upstream, so the two cannot see its end in different places. */
static int read_framing(struct via_request *request, struct error *err)
{
    const struct http_head *head = request->head;
    if (http_body_begin(&request->body.framing, head, err) < 0)
        return 400;
    if (request->body.framing.state != BODY_DONE && strcmp(head->method, "HEAD") == 0)
        return refuse(err, 400, "a HEAD request has no body");
    return 0;
}

int via_request_parse(struct via_request *request, const struct via_rules *rules, const char *text,
                      size_t length, struct error *err)
{
    const struct http_head *head = request->head = http_head_parse(text, length);
    if (!head)
        return refuse(err, 503, "out of memory");
    if (!http_head_is_request(head) || head->has_control || head->has_bare_lf)
        return refuse(err, 400, "that was no well-formed request of HTTP/1.1");
    request->is_authorized = !rules->needs_placeholder;
    for (size_t i = 0; i < head->header_count && !request->is_authorized; i++)
        request->is_authorized = has_placeholder(head->headers[i].value, rules->placeholder);
    if (!request->is_authorized)
        return refuse(err, 401, "on the host's network, a header must hold the placeholder");
    request->path_length = *head->target == '/' ? strcspn(head->target, "?#") : 0;
    request->is_old = strcmp(head->version, "HTTP/1.0") == 0;
    if (head->header_count > VIA_HEADERS_MAX)
        return refuse(err, 431, "the request has more than %d headers", VIA_HEADERS_MAX);
    request->keep_alive = !request->is_old && !connection_names(head, "close");
    request->expects_continue =
        !request->is_old && list_has(http_head_get(head, "expect") ?: "", "100-continue");
    return check_target(request, rules, err) ?: read_framing(request, err);
}

static void scan(struct via_body *body, const char *data, size_t length)
{
    body->is_like_json |= !body->has_begun && (*data == '{' || *data == '[');
    body->has_begun = true;
    body->has_line_break |= memchr(data, '\n', length) || memchr(data, '\r', length);
    for (size_t i = 0; i < length && body->matched < strlen(VERSION_START); i++) {
        int byte = toupper((unsigned char)data[i]);
        body->matched = byte == VERSION_START[body->matched] ? body->matched + 1 : byte == 'H';
    }
}

/* Even a few letters would change the next method. No method starts the way that JSON does. */
bool via_body_may_hold_request(const struct via_body *body)
{
    return (body->has_begun && !body->is_like_json) ||
           (body->has_line_break && body->matched == strlen(VERSION_START));
}

ssize_t via_body_read(struct via_body *body, struct buffer *in, char *out, size_t size)
{
    if (!in->length)
        return 0;
    const char *at = in->data;
    ssize_t moved = http_body_read(&body->framing, &at, at + in->length, out, size);
    if (moved > 0)
        scan(body, out, (size_t)moved);
    if (at != in->data)
        buffer_consume(in, (size_t)(at - in->data));
    return moved;
}
