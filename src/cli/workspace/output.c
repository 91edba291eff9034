#include "cli/workspace/output.h"

#include <stdarg.h>
#include <time.h>

const char *output_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long output_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

struct output_time output_local_time(int64_t ms)
{
    struct output_time out = {""};
    struct tm parts;
    if (localtime_r(&(time_t){ms / 1000}, &parts))
        strftime(out.text, sizeof out.text, "%F %T", &parts);
    return out;
}

struct output_time output_utc_time(int64_t ms)
{
    struct output_time out = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){ms / 1000}, &parts)) {
        size_t used = strftime(out.text, sizeof out.text, "%FT%T", &parts);
        snprintf(out.text + used, sizeof out.text - used, ".%03dZ", (int)(ms % 1000));
    }
    return out;
}

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

void output_line(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    autofree char *raw = vasprintf(&text, format, args) < 0 ? NULL : text;
    va_end(args);
    autofree char *safe = raw ? text_escape(raw) : NULL;
    puts(safe ? safe : "(out of memory)");
}
