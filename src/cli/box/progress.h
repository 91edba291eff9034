/* One line of progress on stderr, which appears only if that is a terminal. */
#pragma once

#include "base/cleanup.h"

/* Replaces the line. The text is escaped, and cut to the terminal's width. */
void progress_show(const char *format, ...) printf_like(1, 2);
void progress_clear(void);

/* "312 bytes", "1.5 MiB". */
struct size_text {
    char text[24];
};
struct size_text progress_size(uint64_t bytes);
