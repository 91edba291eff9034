#include "proxy/request.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"

void proxy_request_aim(struct proxy_request *request, const char *host, uint16_t port)
{
    struct host_pattern *to = &request->to;
    snprintf(to->host, sizeof to->host, "%s", host);
    to->port = port;
    snprintf(request->authority, sizeof request->authority,
             strchr(to->host, ':') ? "[%s]:%u" : "%s:%u", to->host, to->port);
}

static int parse_authority(struct proxy_request *request, const char *text, size_t length,
                           struct error *err)
{
    autofree char *authority = strndup(text, length);
    if (!authority)
        return error_system(err, ENOMEM, "cannot read the request");
    struct host_pattern to;
    if (host_pattern_parse(authority, &to, NULL) < 0 || to.subdomains ||
        (request->tunnel && !to.port))
        return error_set(err, EINVAL, "\"%.300s\" is not a host and a port", authority);
    proxy_request_aim(request, to.host, to.port ?: 80);
    return 0;
}

static int parse_target(struct proxy_request *request, const char *target, struct error *err)
{
    if (request->to.port) {
        request->path = target;
        bool is_plain = *target == '/' && strcasecmp(request->head->method, "CONNECT") != 0;
        return is_plain ? 0 : error_set(err, EINVAL, "this is a web server's port, not a proxy's");
    }
    request->tunnel = strcmp(request->head->method, "CONNECT") == 0;
    if (request->tunnel)
        return parse_authority(request, target, strlen(target), err);
    if (strncasecmp(target, "http://", strlen("http://")) != 0)
        return error_set(err, EINVAL, "a request needs a whole http:// URL; others go by CONNECT");
    target += strlen("http://");
    request->path = target + strcspn(target, "/?#");
    return parse_authority(request, target, (size_t)(request->path - target), err);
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
    int result = parse_target(request, target, err);
    if (result == 0 && !request->tunnel && (head->has_control || http_head_get(head, "")))
        return error_set(err, EINVAL, "a header line is malformed");
    return result;
}

/* These headers describe one connection rather than the message, so they are not passed on. */
static bool is_hop_header(const char *name)
{
    return !strcasecmp(name, "Connection") || !strcasecmp(name, "Keep-Alive") ||
           !strcasecmp(name, "Proxy-Connection") || !strcasecmp(name, "Proxy-Authorization");
}

static char *lower_case(const char *text)
{
    char *copy = strdup(text);
    for (char *at = copy; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

/* The set of the names in every Connection header, in lower case; or NULL. */
static json_t *connection_options(const struct http_head *head)
{
    autojson json_t *names = json_object();
    for (size_t i = 0; i < head->header_count; i++) {
        if (strcasecmp(head->headers[i].name, "Connection") != 0)
            continue;
        autofree char *copy = lower_case(head->headers[i].value);
        if (!copy)
            return NULL;
        for (char *rest = copy, *name; (name = strsep(&rest, ", \t"));)
            if (json_object_set_new_nocheck(names, name, json_null()) < 0)
                return NULL;
    }
    /* The body passes unchanged, so what marks its end has to stay. An upgrade is passed on. */
    json_object_del(names, "content-length");
    json_object_del(names, "transfer-encoding");
    if (!head->status)
        json_object_del(names, "upgrade");
    return json_incref(names);
}

static void copy_headers(const struct http_head *head, struct buffer *out)
{
    autojson json_t *options = connection_options(head);
    bool is_dropped = false; /* a folded line goes with the one above */
    out->failed |= !options;
    for (size_t i = 0; i < head->header_count; i++) {
        const char *name = head->headers[i].name;
        autofree char *key = lower_case(name);
        out->failed |= !key;
        if (*name)
            is_dropped = is_hop_header(name) || json_object_get(options, key) ||
                         (!head->status && strcasecmp(name, "Host") == 0);
        if (!is_dropped)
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
