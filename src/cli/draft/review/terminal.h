/* The terminal, through ncurses. No text that is put there can drive it, or be invisible. */
#pragma once

#include <curses.h>

#include "base/error.h"

enum look {
    LOOK_PLAIN,
    LOOK_BOLD,
    LOOK_OLD,
    LOOK_NEW,
    LOOK_HUNK,
    LOOK_WARNING,
    LOOK_BAR,
};

enum {
    KEY_CTRL_C = 3,
    KEY_ESCAPE = 27,
};

/* Takes over the screen of `out`, with keys from stdin. It may follow terminal_leave(). */
must_check int terminal_enter(FILE *out, struct error *err);
/* Gives the screen back as it was, so that messages can be printed. */
void terminal_leave(void);
/* Shows what was drawn, and waits. Enter is '\n'. A terminal that is gone gives KEY_CTRL_C. */
int terminal_read_key(void);

/* How many bytes of `text` fit into `width` columns. */
size_t terminal_fit(const char *text, size_t length, int width);
/* Draws as much as fits between the cursor and the right edge. Returns how many bytes that is. */
size_t terminal_put(enum look look, const char *text, size_t length);
void terminal_print(enum look look, const char *format, ...) printf_like(2, 3);
/* Fills `width` columns. A longer text loses its middle to "...". */
void terminal_put_field(enum look look, const char *text, int width);
