#include "proxy/request.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static int parse_authority(struct proxy_request *request, const char *text, size_t length,
                           struct error *err)
{
    autofree char *authority = strndup(text, length);
    if (!authority)
        return error_system(err, ENOMEM, "cannot read the request");
    struct host_pattern *to = &request->to;
    if (host_pattern_parse(authority, to, NULL) < 0 || to->subdomains ||
        (request->tunnel && !to->port))
        return error_set(err, EINVAL, "\"%.300s\" is not a host and a port", authority);
    if (!to->port)
        to->port = 80;
    snprintf(request->authority, sizeof request->authority,
             strchr(to->host, ':') ? "[%s]:%u" : "%s:%u", to->host, to->port);
    return 0;
}

int proxy_request_parse(struct proxy_request *request, const char *text, size_t length,
                        struct error *err)
{
    const struct http_head *head = request->head = http_head_parse(text, length);
    if (!head)
        return error_system(err, ENOMEM, "cannot read the request");
    const char *target = head->target;
    if (!http_head_is_request(head) || strchr(target, '\t') || memchr(text, '\0', length))
        return error_set(err, EINVAL, "this is an HTTP proxy, and that was no HTTP/1 request");
    request->tunnel = strcmp(head->method, "CONNECT") == 0;
    if (request->tunnel)
        return parse_authority(request, target, strlen(target), err);
    if (strncasecmp(target, "http://", strlen("http://")) != 0)
        return error_set(err, EINVAL, "a request needs a whole http:// URL; others go by CONNECT");

    target += strlen("http://");
    request->path = target + strcspn(target, "/?#");
    int result = parse_authority(request, target, (size_t)(request->path - target), err);
    if (result == 0 && (head->has_control || http_head_get(head, "")))
        return error_set(err, EINVAL, "a header line is malformed");
    return result;
}

/* These headers describe one connection rather than the message, so they are not passed on. */
static bool is_hop_header(const char *name)
{
    return !strcasecmp(name, "Connection") || !strcasecmp(name, "Keep-Alive") ||
           !strcasecmp(name, "Proxy-Connection") || !strcasecmp(name, "Proxy-Authorization");
}

static void copy_headers(const struct http_head *head, struct buffer *out)
{
    for (size_t i = 0; i < head->header_count; i++) {
        const char *name = head->headers[i].name;
        if (!is_hop_header(name) && (head->status || strcasecmp(name, "Host") != 0))
            buffer_printf(out, "%s%s%s\r\n", name, *name ? ": " : "", head->headers[i].value);
    }
}

void proxy_request_format(const struct proxy_request *request, const char *credentials,
                          struct buffer *out)
{
    const struct http_head *head = request->head;
    const char *authority = request->authority, *path = request->path;
    if (request->tunnel) {
        buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    } else {
        size_t shown = strlen(authority) - (request->to.port == 80 ? strlen(":80") : 0);
        buffer_printf(out, "%s %s%s%s%.*s %s\r\nHost: %.*s\r\n", head->method,
                      credentials ? "http://" : "", credentials ? authority : "",
                      *path == '/' ? "" : "/", (int)strcspn(path, "#"), path, head->version,
                      (int)shown, authority);
        copy_headers(head, out);
        buffer_printf(out, "Connection: close%s\r\n",
                      http_head_get(head, "Upgrade") ? ", upgrade" : "");
    }
    buffer_printf(out, "%s\r\n", credentials ?: "");
}

void proxy_response_format(const struct http_head *head, struct buffer *out)
{
    buffer_printf(out, "%s\r\n", head->status_line);
    copy_headers(head, out);
    buffer_puts(out, "Connection: close\r\n\r\n");
}
