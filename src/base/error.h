/*
 * The one error convention. A function that can fail returns a negative errno value (or NULL).
 * If a person will read the failure, it also takes a `struct error *` last and fills it in.
 */
#pragma once

#include "base/cleanup.h"

struct error {
    int number;         /* a positive errno value */
    char code[32];      /* the request protocol's error code; empty if none was chosen */
    char message[2048]; /* what failed, on what, why, and what to do; raw, not yet escaped */
};

/* The setters accept a NULL `err`. Arguments may point into err->message, to add context. */
void error_fill(struct error *err, int number, const char *code, const char *format, ...)
    printf_like(4, 5);
int error_fill_system(struct error *err, int number, const char *format, ...) printf_like(3, 4);

/* -|number|, and never 0, so that a failure cannot turn into a success. */
static inline int error_value(int number)
{
    int value = number > 0 ? -number : number < 0 ? number : -EIO;
    if (value >= 0)
        __builtin_unreachable(); /* for the static analyzer, which cannot negate */
    return value;
}

/* Each evaluates to the negative errno value. `number` may have either sign. */
#define error_set(err, number, ...) ERROR_WITH(err, number, "", __VA_ARGS__)
#define error_code(err, code, ...) ERROR_WITH(err, EINVAL, code, __VA_ARGS__)
/* Appends ": " and the system's text for `number`. */
#define error_system(err, number, ...) error_value(error_fill_system(err, number, __VA_ARGS__))

#define ERROR_WITH(err, number, code, ...)                                                         \
    ({                                                                                             \
        int error_result_ = error_value(number);                                                   \
        error_fill(err, -error_result_, code, __VA_ARGS__);                                        \
        error_result_;                                                                             \
    })

/* Prints "sbxfs: MESSAGE" and a newline on stderr, escaped as by text_escape(). */
void report(const char *format, ...) printf_like(1, 2);
