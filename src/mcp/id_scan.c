#include "mcp/id_scan.h"

#include <regex.h>
#include <string.h>

#include "base/text.h"

enum {
    IDS_LIMIT = 64 << 10
};

/*
 * JSON's grammar for a member "id" with a number or a string. It allows the lone surrogates and
 * huge numbers that jansson refuses, so that even those go back to the client as they came.
 */
#define SPACE "[ \t\r]*"
#define NUMBER "-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][+-]?[0-9]+)?"
#define STRING "\"([^\"\\\001-\037]|\\\\[\"\\/bfnrt]|\\\\u[0-9a-fA-F]{4})*\""
#define ID_MEMBER                                                                                  \
    "^" SPACE "\"(i|\\\\u0069)(d|\\\\u0064)\"" SPACE ":" SPACE "(" NUMBER "|" STRING ")" SPACE "$"
enum {
    VALUE_GROUP = 3
};

static void end_member(struct mcp_id_scan *scan)
{
    static regex_t pattern;
    static bool is_compiled;
    size_t length = scan->length;
    scan->length = 0;
    if (scan->has_id || length == sizeof scan->member || scan->ids.length > IDS_LIMIT)
        return;
    scan->member[length] = '\0';
    is_compiled = is_compiled || regcomp(&pattern, ID_MEMBER, REG_EXTENDED) == 0;
    regmatch_t groups[VALUE_GROUP + 1];
    scan->has_id = is_compiled && strlen(scan->member) == length &&
                   text_is_utf8(scan->member, length) &&
                   regexec(&pattern, scan->member, ARRAY_SIZE(groups), groups, 0) == 0;
    if (scan->has_id)
        buffer_printf(&scan->ids, "%.*s\n", groups[VALUE_GROUP].rm_eo - groups[VALUE_GROUP].rm_so,
                      scan->member + groups[VALUE_GROUP].rm_so);
}

static void scan_byte(struct mcp_id_scan *scan, char byte)
{
    bool opens = !scan->in_string && (byte == '{' || byte == '[');
    bool closes = !scan->in_string && (byte == '}' || byte == ']');
    if (opens && scan->depth == 0)
        scan->is_batch = byte == '[';
    size_t message_depth = scan->is_batch ? 2 : 1;
    if (scan->depth < message_depth)
        scan->has_id = false;
    else if (scan->depth == message_depth && !scan->in_string && (closes || byte == ','))
        end_member(scan);
    else if (scan->length < sizeof scan->member)
        scan->member[scan->length++] = byte;
    scan->depth += opens;
    scan->depth -= closes && scan->depth > 0;
    if (byte == '"' && !scan->escaped)
        scan->in_string = !scan->in_string;
    scan->escaped = scan->in_string && byte == '\\' && !scan->escaped;
}

void mcp_id_scan(struct mcp_id_scan *scan, const char *data, size_t length)
{
    for (size_t i = 0; i < length; i++)
        scan_byte(scan, data[i]);
}
