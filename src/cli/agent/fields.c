#include "cli/agent/fields.h"

#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r"

enum format {
    FORMAT_NONE,
    FORMAT_JSON,
    FORMAT_TOML,
    FORMAT_YAML,
    FORMAT_ENV,
};

struct filter {
    enum format format;
    field_fn *keep;
    void *context;
    struct buffer name;
};

static enum format format_of(const char *path)
{
    static const struct {
        const char *suffix;
        enum format format;
    } formats[] = {{".json", FORMAT_JSON}, {".jsonc", FORMAT_JSON}, {".toml", FORMAT_TOML},
                   {".yml", FORMAT_YAML},  {".yaml", FORMAT_YAML},  {".env", FORMAT_ENV}};
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (text_ends_with(path, formats[i].suffix))
            return formats[i].format;
    return FORMAT_NONE;
}

bool fields_have_format(const char *path)
{
    return format_of(path) != FORMAT_NONE;
}

static const char *text_of(const struct buffer *content)
{
    const char *text = content->data ?: "";
    return text_starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
}

/* The end of the string whose quote, or three of them, is at `at`. */
static const char *skip_string(const char *at)
{
    char quote[4] = {at[0]};
    if (at[1] == at[0] && at[2] == at[0])
        quote[1] = quote[2] = at[0];
    for (at += strlen(quote); *at && !text_starts_with(at, quote); at++)
        at += *at == '\\' && *quote == '"' && at[1];
    return *at ? at + (quote[1] ? strspn(at, quote) : 1) : at;
}

/* Blanks out comments, and commas that nothing follows. */
static void make_plain_json(char *at)
{
    for (char *comma = NULL; *at;) {
        if (text_starts_with(at, "//") || text_starts_with(at, "/*")) {
            char *close = at[1] == '*' ? strstr(at + 2, "*/") : NULL;
            if (at[1] == '*' && !close)
                return;
            for (char *end = close ? close + 2 : strchrnul(at, '\n'); at < end; at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma && strchr("]}", *at))
            *comma = ' ';
        if (!strchr(BLANKS "\n", *at))
            comma = *at == ',' ? at : NULL;
        at += *at == '"' ? skip_string(at) - at : 1;
    }
}

static bool is_surrogate(const char *at, const char *second_digits)
{
    return strncasecmp(at, "\\ud", 3) == 0 && strspn(at + 3, second_digits) && at[4] && at[5];
}

/* JavaScript writes half of a pair where it has cut a text, and jansson refuses that. */
static void replace_lone_surrogates(char *at)
{
    while ((at = strchr(at, '\\')) && at[1]) {
        if (is_surrogate(at, "89abAB") && is_surrogate(at + 6, "cdefCDEF"))
            at += 6;
        else if (is_surrogate(at, "89abcdefABCDEF"))
            memcpy(at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
        at += 2;
    }
}

json_t *fields_parse_json(const char *path, const struct buffer *content, struct error *err)
{
    autofree char *text = strdup(text_of(content));
    json_error_t problem = {0};
    if (text) {
        make_plain_json(text);
        replace_lone_surrogates(text);
    }
    json_t *json = !text                              ? NULL
                   : !text[strspn(text, BLANKS "\n")] ? json_object()
                                                      : json_loads(text, JSON_ALLOW_NUL, &problem);
    if (json_is_object(json))
        return json;
    json_decref(json);
    error_set(err, EINVAL, "%s:%d: it is not a valid JSON object", path,
              problem.line > 0 ? problem.line : 1);
    return NULL;
}

static void add_step(struct buffer *name, const char *key, size_t length)
{
    buffer_printf(name, "%s%.*s", name->length ? FIELD_STEP : "", (int)length, key);
}

static bool keeps_json(struct filter *self, json_t *value)
{
    if (!json_object_size(value)) {
        const char *text = json_string_value(value);
        autofree char *spelled = text ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        self->name.failed |= !text && !spelled;
        return !self->name.failed &&
               self->keep(self->context, self->name.data ?: "", text ?: spelled);
    }
    size_t length = self->name.length;
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe (value, next, key, member) {
        add_step(&self->name, key, strlen(key));
        if (!keeps_json(self, member))
            json_object_del(value, key);
        buffer_truncate(&self->name, length);
    }
    return json_object_size(value) > 0;
}

/* Adds the keys of `a."b.c"` to the name, and returns their end. */
static const char *read_keys(struct filter *self, const char *at)
{
    for (;; at++) {
        at += strspn(at, BLANKS);
        bool is_quoted = *at == '"' || *at == '\'';
        size_t length = is_quoted ? (size_t)(skip_string(at) - at) : strcspn(at, BLANKS "\n.=:]");
        if (is_quoted && length >= 2)
            add_step(&self->name, at + 1, length - 2);
        else
            add_step(&self->name, at, length);
        at += length + strspn(at + length, BLANKS);
        if (*at != '.')
            return at;
    }
}

/* Copies a statement without its comments, and returns its end. It may have several lines. */
static const char *read_statement(enum format format, const char *at, struct buffer *out)
{
    bool is_toml = format == FORMAT_TOML;
    char before = '\n';
    for (int depth = 0; *at; before = at[-1]) {
        const char *end = at + 1;
        bool starts_word = is_toml || strchr(BLANKS "\n", before);
        if (*at == '#' && starts_word) {
            at = strchrnul(at, '\n');
            continue;
        }
        bool goes_on = format == FORMAT_YAML ? *end && strchr(BLANKS "\n-#", *end) : depth > 0;
        if (*at == '\n' && !goes_on)
            break;
        if ((*at == '"' || *at == '\'') && (starts_word || before == '='))
            end = skip_string(at);
        else if (is_toml)
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        buffer_append(out, at, (size_t)(end - at));
        at = end;
    }
    size_t length = out->length;
    while (length && strchr(BLANKS "\n", out->data[length - 1]))
        length--;
    buffer_truncate(out, length);
    return at;
}

static bool keeps_assignment(struct filter *self, const char *statement)
{
    if (self->format == FORMAT_ENV && text_starts_with(statement, "export "))
        statement += strlen("export ");
    const char *value = read_keys(self, statement);
    value += strspn(value, BLANKS "=:");
    bool is_quoted = (*value == '"' || *value == '\'') && value[1] && !*skip_string(value);
    autofree char *text = is_quoted ? strndup(value + 1, strlen(value) - 2) : strdup(value);
    self->name.failed |= !text;
    return !self->name.failed && self->keep(self->context, self->name.data, text);
}

static void filter_lines(struct filter *self, const char *at, struct buffer *out)
{
    size_t table = 0;
    autobuffer struct buffer header = {0};
    while (*(at += strspn(at, BLANKS "\n"))) {
        autobuffer struct buffer statement = {0};
        at = read_statement(self->format, at, &statement);
        out->failed |= statement.failed || header.failed;
        if (!statement.length)
            continue;
        bool is_header = self->format == FORMAT_TOML && *statement.data == '[';
        buffer_truncate(&self->name, is_header ? 0 : table);
        if (is_header) {
            read_keys(self, statement.data + strspn(statement.data, "["));
            table = self->name.length;
            buffer_truncate(&header, 0);
            buffer_printf(&header, "%s\n", statement.data);
        }
        /* A table that is dropped comes back for a field of it that is kept. */
        if (is_header ? !self->name.failed && self->keep(self->context, self->name.data, "")
                      : keeps_assignment(self, statement.data)) {
            buffer_puts(out, header.data ?: "");
            buffer_truncate(&header, 0);
            if (!is_header)
                buffer_printf(out, "%s\n", statement.data);
        }
    }
}

int fields_filter(const char *path, const struct buffer *content, field_fn *keep, void *context,
                  struct buffer *out, struct error *err)
{
    struct filter self = {format_of(path), keep, context};
    if (self.format == FORMAT_NONE)
        return error_set(err, EINVAL, "%s: fields are read from JSON, TOML, YAML and .env", path);
    if (content->length && strlen(content->data) != content->length)
        return error_set(err, EINVAL, "%s: it is not UTF-8 text", path);
    if (self.format == FORMAT_JSON) {
        autojson json_t *json = fields_parse_json(path, content, err);
        if (!json)
            return -EINVAL;
        keeps_json(&self, json);
        autofree char *text = json_dumps(json, JSON_INDENT(2));
        out->failed |= !text;
        buffer_printf(out, "%s\n", text ?: "");
    } else {
        filter_lines(&self, text_of(content), out);
    }
    bool failed = self.name.failed || out->failed;
    buffer_free(&self.name);
    return failed ? error_system(err, ENOMEM, "cannot read %s", path) : 0;
}
