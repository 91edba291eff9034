#include "ipc/framing.h"

#include "base/json_large.h"

/* Only strings and brackets are followed here. jansson judges the rest, once they balance. */
enum state {
    BETWEEN,
    STRUCTURE,
    STRING,
    ESCAPE,
    COMPLETE,    /* waiting for the newline */
    SKIP_LINE,   /* the rest of a failed request of one line */
    SKIP_INDENT, /* of one that spans lines: at the start of a line */
    SKIP_MEMBER, /* and further into that line */
};

#define invalid(err, ...) error_code(err, "invalid_request", __VA_ARGS__)

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static int out_of_memory(struct error *err)
{
    return ERROR_WITH(err, ENOMEM, "unavailable", "there is no memory for the request");
}

static int parse(struct framer *framer, json_t **request, struct error *err)
{
    autobuffer struct buffer text = framer->text;
    framer->text = (struct buffer){0};
    framer->state = BETWEEN;
    if (text.failed)
        return out_of_memory(err);
    if (*text.data == '[')
        return invalid(err, "a request is a JSON object, not an array; send one per line");
    json_error_t problem;
    *request = json_large_load(text.data, text.length, JSON_REJECT_DUPLICATES, &problem);
    if (*request)
        return 1;
    enum json_error_code code = json_error_code(&problem);
    if (code == json_error_out_of_memory)
        return out_of_memory(err);
    bool nul = code == json_error_null_character || code == json_error_null_byte_in_key;
    return invalid(err, "the request is not valid JSON: line %d, column %d: %s%s", problem.line,
                   problem.column, nul ? "a string may not hold \\u0000" : problem.text,
                   code == json_error_invalid_utf8 ? "; it must be UTF-8" : "");
}

static int step_between(struct framer *framer, char byte, struct error *err)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (byte == mark[framer->mark_bytes]) {
        framer->mark_bytes = (framer->mark_bytes + 1) % 3;
        framer->column = SIZE_MAX; /* The next byte is the first of its line. */
        return 0;
    }
    bool in_mark = framer->mark_bytes != 0;
    framer->mark_bytes = 0;
    framer->lines = 0;
    if (!in_mark && is_blank(byte))
        return 0;
    /* An array is followed to its end, so that none of its elements is taken for a request. */
    if (!in_mark && (byte == '{' || byte == '[')) {
        *framer = (struct framer){.limit = framer->limit,
                                  .state = STRUCTURE,
                                  .depth = 1,
                                  .arrays = (uint64_t)(byte == '[') << 1,
                                  .column = framer->column,
                                  .indent = framer->column,
                                  .last = byte};
        return 0;
    }
    if (byte == '\xff' || byte == '\xfe')
        return invalid(err, "the request is UTF-16; save it as UTF-8");
    return invalid(err, "a request is a JSON object, and starts with \"{\"");
}

static bool in_array(const struct framer *framer)
{
    return framer->arrays >> framer->depth & 1;
}

/* A brace at the margin where no value can stand: the last request was never closed. */
static bool starts_next(const struct framer *framer, char byte)
{
    if (byte != '{' || framer->lines == 0 || framer->column > framer->indent)
        return false;
    return framer->last != ':' && framer->last != '[' && !(framer->last == ',' && in_array(framer));
}

static int step_structure(struct framer *framer, char byte, struct error *err)
{
    switch (byte) {
    case '"':
        framer->state = STRING;
        break;
    case '{':
    case '[':
        if (++framer->depth > FRAMING_DEPTH)
            return invalid(err, "the request is nested too deeply: the limit is depth %d",
                           FRAMING_DEPTH);
        framer->arrays &= ~(1ULL << framer->depth);
        framer->arrays |= (uint64_t)(byte == '[') << framer->depth;
        framer->values++;
        break;
    case '}':
    case ']':
        if (in_array(framer) != (byte == ']'))
            return invalid(err, "the request is not valid JSON: line %zu: \"%c\" closes a \"%c\"",
                           framer->lines + 1, byte, in_array(framer) ? '[' : '{');
        if (--framer->depth == 0)
            framer->state = COMPLETE;
        break;
    case ',':
        framer->values++;
        break;
    case '\0':
        return invalid(err, "the request holds a NUL byte; it must be UTF-8 text, not UTF-16");
    default:
        break;
    }
    if (!is_blank(byte))
        framer->last = byte;
    if (framer->values > FRAMING_VALUES)
        return invalid(err, "the request has too many values: the limit is %d", FRAMING_VALUES);
    return 0;
}

static int step_string(struct framer *framer, char byte, struct error *err)
{
    if (byte == '\n')
        return invalid(err,
                       "the request is not valid JSON: line %zu ends inside a string; close the "
                       "string, or write the line break as \\n",
                       framer->lines + 1);
    if (framer->state == ESCAPE)
        framer->state = STRING;
    else if (byte == '\\')
        framer->state = ESCAPE;
    else if (byte == '"')
        framer->state = STRUCTURE;
    return 0;
}

/* A failed request that spans lines ends with the next brace at its own margin. */
static int step_skip_indent(struct framer *framer, char byte, struct error *err)
{
    if (is_blank(byte))
        return 0;
    bool at_margin = framer->column <= framer->indent;
    if (at_margin && byte == '{')
        return step_between(framer, byte, err);
    framer->state = at_margin && byte == '}' ? SKIP_LINE : SKIP_MEMBER;
    return 0;
}

static int step(struct framer *framer, char byte, json_t **request, struct error *err)
{
    switch (framer->state) {
    case BETWEEN:
        return step_between(framer, byte, err);
    case STRUCTURE:
        return step_structure(framer, byte, err);
    case STRING:
    case ESCAPE:
        return step_string(framer, byte, err);
    case COMPLETE:
        if (byte == '\n')
            return parse(framer, request, err);
        if (is_blank(byte))
            return 0;
        framer->lines = 0;
        return invalid(err, "there is text after the request's closing \"}\"; end each request "
                            "with a newline");
    case SKIP_INDENT:
        return step_skip_indent(framer, byte, err);
    default:
        if (byte == '\n')
            framer->state = framer->state == SKIP_LINE ? BETWEEN : SKIP_INDENT;
        return 0;
    }
}

static void start_skipping(struct framer *framer, char byte)
{
    buffer_free(&framer->text);
    bool at_last_line = byte == '}' && framer->column <= framer->indent;
    if (framer->lines == 0 || at_last_line)
        framer->state = byte == '\n' ? BETWEEN : SKIP_LINE;
    else
        framer->state = byte == '\n' ? SKIP_INDENT : SKIP_MEMBER;
}

/* How many bytes from `data` on can be taken in one go: nearly all of a long request is strings. */
static size_t plain_span(const struct framer *framer, const char *data, size_t length)
{
    if (framer->state != STRING)
        return 0;
    size_t span = json_large_plain_length(data, length);
    while (span < length && data[span] != '"' && data[span] != '\\' && data[span] != '\n')
        span++;
    return span;
}

int framer_feed(struct framer *framer, const char **data, size_t *length, json_t **request,
                struct error *err)
{
    int result = 0;
    while (*length > 0 && result == 0) {
        char byte = **data;
        if (framer->state == STRUCTURE && starts_next(framer, byte)) {
            buffer_free(&framer->text);
            framer->state = BETWEEN;
            return invalid(err, "the request is incomplete: the next one began before its \"}\"");
        }
        bool was_midway = framer_is_midway(framer), was_complete = framer->state == COMPLETE;
        size_t span = plain_span(framer, *data, *length);
        if (span == 0) {
            span = 1;
            result = step(framer, byte, request, err);
        }
        if (result == 0 && (was_midway || framer_is_midway(framer))) {
            if (span > framer->limit - framer->text.length)
                result =
                    ERROR_WITH(err, EFBIG, "limit_exceeded",
                               "the request is too long: the limit is %zu bytes", framer->limit);
            else
                buffer_append(&framer->text, *data, span);
        }
        if (result < 0 && !(was_complete && byte == '\n'))
            start_skipping(framer, byte);
        framer->lines += byte == '\n';
        framer->column = byte == '\n' ? 0 : framer->column + span;
        *data += span;
        *length -= span;
    }
    return result;
}

int framer_finish(struct framer *framer, json_t **request, struct error *err)
{
    int result = 0;
    if (framer->state == COMPLETE)
        result = parse(framer, request, err);
    else if (framer_is_midway(framer))
        result = invalid(err, "the request is incomplete: it ends before its closing %s",
                         framer->state != STRUCTURE ? "quote"
                         : in_array(framer)         ? "\"]\""
                                                    : "\"}\"");
    framer_reset(framer);
    return result;
}

bool framer_is_midway(const struct framer *framer)
{
    return framer->state == STRUCTURE || framer->state == STRING || framer->state == ESCAPE;
}

void framer_reset(struct framer *framer)
{
    buffer_free(&framer->text);
    *framer = (struct framer){.limit = framer->limit};
}

json_t *framing_parse(const char *text, size_t length, size_t limit, struct error *err)
{
    struct framer framer = {.limit = limit};
    autojson json_t *request = NULL;
    int result = framer_feed(&framer, &text, &length, &request, err);
    result = result ?: framer_finish(&framer, &request, err);
    framer_reset(&framer);
    result = result ?: invalid(err, "the request is empty");
    for (size_t i = 0; result > 0 && i < length; i++)
        if (!is_blank(text[i]))
            result = invalid(err, "there is text after the request; only one may be sent here");
    return result > 0 ? json_incref(request) : NULL;
}
