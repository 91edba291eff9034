/*
 * Reading whole numbers from text. A number is one or more digits of `base` (8, 10 or 16) and
 * nothing else: no sign, space or "0x". Anything else is -EINVAL, as is a NULL text, and more than
 * `max` is -ERANGE. A failure changes no argument.
 */
#pragma once

#include "base/cleanup.h"

/* All of `text` must be the number. */
must_check int number_parse(const char *text, unsigned base, uint64_t max, uint64_t *number);
/* The same for a decimal up to INT_MAX, such as a process id or a descriptor, which it returns. */
must_check int number_parse_int(const char *text);
/* Reads the number that *text starts with, and moves *text past it. */
must_check int number_scan(const char **text, unsigned base, uint64_t max, uint64_t *number);
/* Reads the number after the first `label` and any blanks, as in the files of /proc. */
must_check int number_after(const char *text, const char *label, unsigned base, uint64_t *number);
