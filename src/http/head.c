#include "http/head.h"

#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define TOKEN DIGITS "!#$%&'*+-.^_`|~abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

#define refuse(err, status, ...) (error_code(err, "invalid_request", __VA_ARGS__), status)

bool http_parse_number(const char *text, uint64_t *number)
{
    size_t length = text ? strspn(text, DIGITS) : 0;
    if (length == 0 || length > 18 || text[length])
        return false;
    *number = strtoull(text, NULL, 10);
    return true;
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

/* Ends the line at *cursor and moves past it. NULL if it holds a control character. */
static char *take_line(char **cursor)
{
    char *line = *cursor, *end = line;
    while (*end == '\t' || ((unsigned char)*end >= ' ' && *end != 0x7f))
        end++;
    if (end[0] != '\r' || end[1] != '\n')
        return NULL;
    *end = '\0';
    *cursor = end + 2;
    return line;
}

/* These return 0, or the status to answer. */
static int parse_request_line(struct http_head *head, char *line, struct error *err)
{
    head->method = strsep(&line, " ");
    char *target = strsep(&line, " ");
    if (!line || !*head->method || head->method[strspn(head->method, TOKEN)] || *target != '/')
        return refuse(err, 400, "the request must start with METHOD /PATH HTTP/1.1");
    head->keep_alive = strcmp(line, "HTTP/1.1") == 0;
    if (!head->keep_alive && strcmp(line, "HTTP/1.0") != 0)
        return refuse(err, 505, "only HTTP/1.1 and HTTP/1.0 are served");
    head->path = strsep(&target, "?");
    head->query = target ? target : "";
    return 0;
}

static int parse_header(struct http_head *head, char *line, struct error *err)
{
    static const char *const single[] = {"content-length", "authorization", "host"};
    size_t length = strspn(line, TOKEN);
    if (length == 0 || line[length] != ':')
        return refuse(err, 400, "a header must be NAME: VALUE, on one line");
    if (head->header_count == HTTP_HEADER_LIMIT)
        return refuse(err, 431, "the request has more than %d headers", HTTP_HEADER_LIMIT);
    line[length] = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(single); i++)
        if (strcasecmp(line, single[i]) == 0 && http_head_get(head, line))
            return refuse(err, 400, "the header %s is repeated", single[i]);
    char *value = line + length + 1;
    value += strspn(value, " \t");
    for (char *end = strchr(value, '\0'); end > value && strchr(" \t", end[-1]);)
        *--end = '\0';
    head->headers[head->header_count++] = (struct http_header){line, value};
    return 0;
}

static int interpret(struct http_head *head, struct error *err)
{
    if (http_head_get(head, "transfer-encoding"))
        return refuse(err, 411, "send the body with a Content-Length, not in chunks");
    const char *length = http_head_get(head, "content-length");
    if (length && !http_parse_number(length, &head->body_length))
        return refuse(err, 400, "Content-Length must be a number");
    const char *connection = http_head_get(head, "connection");
    const char *expect = http_head_get(head, "expect");
    head->expects_continue = head->keep_alive && expect && !strcasecmp(expect, "100-continue");
    head->keep_alive &= !connection || !strcasestr(connection, "close");
    return 0;
}

static int parse(struct http_head *head, struct error *err)
{
    char *cursor = head->text;
    for (bool first = true;; first = false) {
        char *line = take_line(&cursor);
        if (!line)
            return refuse(err, 400, "the request's head holds a control character");
        if (!first && !*line)
            return interpret(head, err);
        int status = first ? parse_request_line(head, line, err) : parse_header(head, line, err);
        if (status)
            return status;
    }
}

struct http_head *http_head_parse(const char *text, size_t length, int *status, struct error *err)
{
    if (length > HTTP_HEAD_LIMIT) {
        *status = refuse(err, 431, "the request's head is longer than %d bytes", HTTP_HEAD_LIMIT);
        return NULL;
    }
    autofree struct http_head *head = calloc(1, sizeof *head + length + 1);
    if (!head) {
        error_code(err, "unavailable", "out of memory");
        *status = 503;
        return NULL;
    }
    memcpy(head->text, text, length);
    *status = parse(head, err);
    return *status ? NULL : steal_pointer(&head);
}
