#include "http/head.h"

#include <string.h>
#include <strings.h>

#include "base/number.h"

#define DIGITS "0123456789"
#define TOKEN DIGITS "!#$%&'*+-.^_`|~abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    HEADER_LIMIT = 64
};

#define refuse(err, status, ...) (error_code(err, "invalid_request", __VA_ARGS__), status)

bool http_parse_number(const char *text, uint64_t *number)
{
    return number_parse(text, 10, 999999999999999999, number) == 0;
}

const char *http_head_get(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0)
            return head->headers[i].value;
    return NULL;
}

bool http_head_query(const struct http_head *head, const char *name, char *value, size_t size)
{
    size_t skip = strlen(name) + 1;
    for (const char *at = head->query; *at;) {
        size_t length = strcspn(at, "&");
        if (length >= skip && strncmp(at, name, skip - 1) == 0 && at[skip - 1] == '=') {
            if (length - skip >= size)
                return false;
            *(char *)mempcpy(value, at + skip, length - skip) = '\0';
            return true;
        }
        at += length + (at[length] == '&');
    }
    return false;
}

size_t http_head_length(const char *data, size_t length)
{
    for (size_t i = 1; i < length; i++)
        if (data[i] == '\n' &&
            (data[i - 1] == '\n' || (i > 1 && data[i - 1] == '\r' && data[i - 2] == '\n')))
            return i + 1;
    return 0;
}

/* Ends the line at *cursor with a NUL, and moves past it. NULL at the empty line or at `end`. */
static char *take_line(struct http_head *head, char **cursor, const char *end)
{
    char *line = *cursor, *stop = memchr(line, '\n', (size_t)(end - line));
    if (!stop)
        return NULL;
    *cursor = stop + 1;
    if (stop > line && stop[-1] == '\r')
        stop--;
    else
        head->has_bare_lf = true;
    for (const char *at = line; at < stop; at++)
        head->has_control |= ((unsigned char)*at < ' ' && *at != '\t') || *at == 0x7f;
    *stop = '\0';
    return *line ? line : NULL;
}

static void parse_first_line(struct http_head *head, char *line)
{
    if (strncmp(line, "HTTP/1.", 7) == 0 && line[7] && line[8] == ' ' &&
        strspn(line + 9, DIGITS) >= 3) {
        head->status = (line[9] - '0') * 100 + (line[10] - '0') * 10 + line[11] - '0';
        head->status_line = line;
        return;
    }
    char *method = strsep(&line, " "), *target = strsep(&line, " ");
    if (!line || head->has_control || !*method || method[strspn(method, TOKEN)])
        return;
    head->method = method;
    head->target = target;
    head->version = line;
}

static struct http_header parse_header(char *line)
{
    size_t length = strspn(line, TOKEN);
    if (length == 0 || line[length] != ':')
        return (struct http_header){"", line};
    line[length] = '\0';
    char *value = line + length + 1;
    value += strspn(value, " \t");
    for (char *end = strchr(value, '\0'); end > value && strchr(" \t", end[-1]);)
        *--end = '\0';
    return (struct http_header){line, value};
}

struct http_head *http_head_parse(const char *text, size_t length)
{
    size_t lines = 0;
    for (size_t i = 0; i < length; i++)
        lines += text[i] == '\n';
    struct http_head *head = calloc(1, sizeof *head + lines * sizeof *head->headers + length);
    if (!head || !lines)
        return head;
    char *cursor = memcpy(head->headers + lines, text, length), *end = cursor + length;
    char *line = take_line(head, &cursor, end);
    if (line)
        parse_first_line(head, line);
    while (line && (line = take_line(head, &cursor, end)))
        head->headers[head->header_count++] = parse_header(line);
    return head;
}

bool http_head_is_request(const struct http_head *head)
{
    return head->method &&
           (strcmp(head->version, "HTTP/1.1") == 0 || strcmp(head->version, "HTTP/1.0") == 0);
}

static int check_headers(const struct http_head *head, struct error *err)
{
    static const char *const single[] = {"content-length", "authorization", "host"};
    for (size_t at = 0; at < head->header_count; at++) {
        const struct http_header *header = &head->headers[at];
        if (!*header->name)
            return refuse(err, 400, "a header must be NAME: VALUE, on one line");
        if (at == HEADER_LIMIT)
            return refuse(err, 431, "the request has more than %d headers", HEADER_LIMIT);
        for (size_t i = 0; i < ARRAY_SIZE(single); i++)
            if (strcasecmp(header->name, single[i]) == 0 &&
                http_head_get(head, single[i]) != header->value)
                return refuse(err, 400, "the header %s is repeated", single[i]);
    }
    return 0;
}

/* The path and query of a target, or NULL. The host is ignored, as the header Host is. */
static char *skip_authority(char *target)
{
    static const char *const schemes[] = {"http://", "https://"};
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        if (strncasecmp(target, schemes[i], strlen(schemes[i])) != 0)
            continue;
        char *host = target + strlen(schemes[i]), *rest = host + strcspn(host, "/?#@\\");
        return rest > host && strchr("/?", *rest) ? rest : NULL;
    }
    return *target == '/' ? target : NULL;
}

int http_head_check(struct http_head *head, struct error *err)
{
    if (head->has_control || head->has_bare_lf)
        return refuse(err, 400, "the request's head holds a control character");
    char *query = head->method ? skip_authority(head->target) : NULL;
    if (!query)
        return refuse(err, 400, "the request must start with METHOD /PATH HTTP/1.1");
    if (!http_head_is_request(head))
        return refuse(err, 505, "only HTTP/1.1 and HTTP/1.0 are served");
    int status = check_headers(head, err);
    if (status)
        return status;
    head->path = strsep(&query, "?");
    head->query = query ?: "";
    head->keep_alive = strcmp(head->version, "HTTP/1.1") == 0;
    const char *connection = http_head_get(head, "connection");
    const char *expect = http_head_get(head, "expect");
    head->expects_continue = head->keep_alive && expect && !strcasecmp(expect, "100-continue");
    head->keep_alive &= !connection || !strcasestr(connection, "close");
    return 0;
}
