#include "proxy/request.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define TOKEN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

size_t proxy_head_length(const char *data, size_t length)
{
    for (size_t i = 1; i < length; i++)
        if (data[i] == '\n' &&
            (data[i - 1] == '\n' || (i > 1 && data[i - 1] == '\r' && data[i - 2] == '\n')))
            return i + 1;
    return 0;
}

/* Cuts the next line off *rest. NULL at the empty one. */
static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    if (line && text_ends_with(line, "\r"))
        line[strlen(line) - 1] = '\0';
    return line && *line ? line : NULL;
}

static bool has_control(const char *line)
{
    for (; *line; line++)
        if (iscntrl((unsigned char)*line) && *line != '\t')
            return true;
    return false;
}

static bool is_header(const char *line, const char *name)
{
    return strncasecmp(line, name, strlen(name)) == 0 && line[strlen(name)] == ':';
}

/* These speak of one connection, and not of the message. */
static bool is_hop_header(const char *line)
{
    return is_header(line, "Connection") || is_header(line, "Keep-Alive") ||
           is_header(line, "Proxy-Connection") || is_header(line, "Proxy-Authorization");
}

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

static int parse_headers(struct proxy_request *request, char *rest, struct error *err)
{
    const char *authority = request->authority;
    size_t shown = strlen(authority) - (request->to.port == 80 ? strlen(":80") : 0);
    buffer_printf(&request->rest, "Host: %.*s\r\n", (int)shown, authority);
    bool upgrade = false;
    for (const char *line; (line = next_line(&rest));) {
        size_t name = strspn(line, TOKEN);
        if (name == 0 || line[name] != ':' || has_control(line))
            return error_set(err, EINVAL, "a header line is malformed");
        upgrade |= is_header(line, "Upgrade");
        if (!is_hop_header(line) && !is_header(line, "Host"))
            buffer_printf(&request->rest, "%s\r\n", line);
    }
    buffer_printf(&request->rest, "Connection: close%s\r\n", upgrade ? ", upgrade" : "");
    if (request->rest.failed || request->method.failed)
        return error_system(err, ENOMEM, "cannot read the request");
    return 0;
}

int proxy_request_parse(struct proxy_request *request, const char *head, size_t length,
                        struct error *err)
{
    autofree char *text = strndup(head, length);
    if (!text)
        return error_system(err, ENOMEM, "cannot read the request");
    char *rest = text, *version = memchr(head, '\0', length) ? NULL : next_line(&rest);
    if (version && (has_control(version) || strchr(version, '\t')))
        version = NULL;
    const char *method = strsep(&version, " "), *target = strsep(&version, " ");
    if (!version || !method || !target || !*method || method[strspn(method, TOKEN)] ||
        (strcmp(version, "HTTP/1.1") != 0 && strcmp(version, "HTTP/1.0") != 0))
        return error_set(err, EINVAL, "this is an HTTP proxy, and that was no HTTP/1 request");
    request->tunnel = strcmp(method, "CONNECT") == 0;
    if (request->tunnel)
        return parse_authority(request, target, strlen(target), err);
    if (strncasecmp(target, "http://", strlen("http://")) != 0)
        return error_set(err, EINVAL, "a request needs a whole http:// URL; others go by CONNECT");

    target += strlen("http://");
    const char *path = target + strcspn(target, "/?#");
    int result = parse_authority(request, target, (size_t)(path - target), err);
    if (result < 0)
        return result;
    buffer_puts(&request->method, method);
    buffer_printf(&request->rest, "%s%.*s %s\r\n", *path == '/' ? "" : "/", (int)strcspn(path, "#"),
                  path, version);
    return parse_headers(request, rest, err);
}

void proxy_request_format(const struct proxy_request *request, const char *credentials,
                          struct buffer *out)
{
    const char *authority = request->authority;
    if (request->tunnel)
        buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    else
        buffer_printf(out, "%s %s%s%s", request->method.data, credentials ? "http://" : "",
                      credentials ? authority : "", request->rest.data);
    buffer_printf(out, "%s\r\n", credentials ? credentials : "");
}

int proxy_response_status(const char *head, size_t length)
{
    static const char start[] = "HTTP/1.1 ";
    size_t at = strlen(start);
    if (length < at + 4 || memcmp(head, start, at - 2) != 0 || head[at - 1] != ' ')
        return 0;
    int status = 0;
    for (const char *digit = head + at; digit < head + at + 3; digit++) {
        if (!isdigit((unsigned char)*digit))
            return 0;
        status = status * 10 + *digit - '0';
    }
    return status;
}

void proxy_response_format(const char *head, size_t length, struct buffer *out)
{
    autofree char *text = strndup(head, length);
    out->failed |= !text;
    for (char *rest = text, *line; (line = next_line(&rest));)
        if (!is_hop_header(line))
            buffer_printf(out, "%s\r\n", line);
    buffer_puts(out, "Connection: close\r\n\r\n");
}

void proxy_request_free(struct proxy_request *request)
{
    buffer_free(&request->method);
    buffer_free(&request->rest);
}
