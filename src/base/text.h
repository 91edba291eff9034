/* Small text jobs: formatting, escaping for logs and terminals, names, sizes and durations. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"

enum {
    NAME_LIMIT = 64 /* bytes in the name of a session, profile, run or id */
};

/* asprintf(). The caller frees the result; NULL when out of memory. */
char *text_format(const char *format, ...) printf_like(1, 2);
char *text_vformat(const char *format, va_list args) printf_like(1, 0);
/* The same for the arguments that follow `format` in the calling function. */
#define text_format_rest(format)                                                                   \
    ({                                                                                             \
        va_list args_;                                                                             \
        va_start(args_, format);                                                                   \
        char *text_ = text_vformat(format, args_);                                                 \
        va_end(args_);                                                                             \
        text_;                                                                                     \
    })

/* The same into an array, which keeps as much as fits. */
#define text_print_rest(array, format)                                                             \
    do {                                                                                           \
        va_list args_;                                                                             \
        va_start(args_, format);                                                                   \
        vsnprintf(array, sizeof(array), format, args_);                                            \
        va_end(args_);                                                                             \
    } while (0)

/*
 * Makes any bytes safe for one line of a log or terminal, and valid UTF-8. Control characters,
 * bidirectional overrides, line separators and invalid UTF-8 become \n, \t or \xNN; a backslash
 * stays, so escaping twice changes nothing. The caller frees the result; NULL when out of memory.
 */
char *text_escape(const char *text);

/* The length of the valid UTF-8 character at `text`, which it stores in *point; else 0. */
size_t text_decode_utf8(const char *text, size_t length, uint32_t *point);
bool text_is_utf8(const char *text, size_t length);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether `word` is one of those in `list`, which commas, spaces or newlines separate. */
bool text_has_word(const char *list, const char *word);

/* Whether `name` follows NAME_RULE. */
bool text_is_name(const char *name);
#define NAME_RULE "1 to 64 of A-Z a-z 0-9 . _ -, not starting with . or -"

/* "512", "64k", "1.5G", "256MiB": powers of 1024, in any letter case. -EINVAL or -ERANGE. */
must_check int text_parse_size(const char *text, uint64_t *bytes);
/* "90" (seconds), "250ms", "1.5s", "10m", "1h30m", "2d". -EINVAL or -ERANGE. */
must_check int text_parse_duration(const char *text, uint64_t *milliseconds);

/* How many edits (in any letter case) turn one word into the other; for "did you mean". */
size_t text_distance(const char *a, const char *b);
