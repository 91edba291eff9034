#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

printf_like(5, 0) static void fill(struct error *err, int number, const char *code,
                                   const char *cause, const char *format, va_list args)
{
    if (!err)
        return;
    struct error fresh = {.number = number};
    snprintf(fresh.code, sizeof fresh.code, "%s", code);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    size_t used = strlen(fresh.message);
    if (cause)
        snprintf(fresh.message + used, sizeof fresh.message - used, ": %s", cause);
    *err = fresh;
}

void error_fill(struct error *err, int number, const char *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, number, code, NULL, format, args);
    va_end(args);
}

int error_fill_system(struct error *err, int number, const char *format, ...)
{
    char cause[128];
    number = -error_value(number);
    va_list args;
    va_start(args, format);
    fill(err, number, "", strerror_r(number, cause, sizeof cause), format, args);
    va_end(args);
    return number;
}

void report(const char *format, ...)
{
    autofree char *raw = text_format_rest(format);
    autofree char *safe = raw ? text_escape(raw) : NULL;
    fprintf(stderr, "sbxfs: %s\n", safe ? safe : "out of memory");
}
