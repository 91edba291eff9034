#include "cli/draft/review/terminal.h"

#include <locale.h>
#include <signal.h>
#include <string.h>
#include <term.h>
#include <utf8proc.h>
#include <wchar.h>

#include "base/text.h"

enum {
    TAB_WIDTH = 8,
    MARKS_MAX = 2, /* combining ones on a character; a terminal may drop further ones */
    KEY_CTRL_L = 12,
    KEY_CTRL_Z = 26,
};

static const struct {
    attr_t attributes;
    short colour; /* 0 for none */
} looks[] = {
    [LOOK_PLAIN] = {A_NORMAL},          [LOOK_BOLD] = {A_BOLD},
    [LOOK_OLD] = {A_NORMAL, COLOR_RED}, [LOOK_NEW] = {A_NORMAL, COLOR_GREEN},
    [LOOK_HUNK] = {A_BOLD, COLOR_CYAN}, [LOOK_WARNING] = {A_BOLD, COLOR_YELLOW},
    [LOOK_BAR] = {A_REVERSE},
};

static SCREEN *terminal;
static bool has_colour;

static void start_colour(void)
{
    const char *plain = getenv("NO_COLOR");
    has_colour =
        (!plain || !*plain) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (size_t i = 0; has_colour && i < ARRAY_SIZE(looks); i++) {
        if (looks[i].colour)
            init_pair((short)i, looks[i].colour, -1);
    }
}

static bool can_move_cursor(FILE *out)
{
    if (setupterm(NULL, fileno(out), &(int){0}) != OK)
        return false;
    bool can = tigetstr("cup");
    del_curterm(cur_term);
    return can;
}

/* The rest of the program matches names byte by byte, so the locale holds only for the screen. */
int terminal_enter(FILE *out, struct error *err)
{
    setlocale(LC_CTYPE, "");
    if (terminal)
        return 0;
    if (!can_move_cursor(out) || !(terminal = newterm(NULL, out, stdin))) {
        terminal_leave();
        return error_set(err, ENOTTY, "cannot draw on a terminal of type \"%s\"",
                         getenv("TERM") ?: "");
    }
    raw();
    noecho();
    keypad(stdscr, true);
    set_escdelay(50);
    curs_set(0);
    start_colour();
    return 0;
}

void terminal_leave(void)
{
    if (terminal && !isendwin())
        endwin();
    setlocale(LC_CTYPE, "C");
}

int terminal_read_key(void)
{
    refresh();
    errno = 0;
    int key = getch();
    if (key == KEY_CTRL_Z)
        kill(0, SIGTSTP);
    if (key == KEY_CTRL_L)
        clearok(curscr, true);
    if (key == ERR)
        return errno == EINTR ? KEY_RESIZE : KEY_CTRL_C;
    return key == '\r' || key == KEY_ENTER ? '\n' : key;
}

/* One character with its combining marks, or what stands for it. */
struct glyph {
    wchar_t shown[16];
    size_t size; /* of the text that it takes */
    int width;
    bool is_escape;
};

/* Negative for what the terminal cannot show, and for what it would obey or show as nothing. */
static int width_of(uint32_t point)
{
    if (point < 0x80)
        return point < ' ' || point == 0x7f ? -1 : 1;
    const utf8proc_property_t *property = utf8proc_get_property((int32_t)point);
    bool is_hidden =
        property->ignorable || property->category == UTF8PROC_CATEGORY_CN ||
        (property->category >= UTF8PROC_CATEGORY_ZS && property->category <= UTF8PROC_CATEGORY_CS);
    return is_hidden ? -1 : wcwidth((wchar_t)point);
}

static struct glyph read_glyph(const char *text, size_t length, int column)
{
    uint32_t point;
    size_t size = text_decode_utf8(text, length, &point);
    struct glyph glyph = {{(wchar_t)point}, size ?: 1, size ? width_of(point) : -1};
    if (*text == '\t') {
        glyph.width = TAB_WIDTH - column % TAB_WIDTH;
        wmemset(glyph.shown, L' ', (size_t)glyph.width);
    } else if (glyph.width <= 0) {
        glyph.is_escape = true;
        glyph.width = size > 1 ? swprintf(glyph.shown, ARRAY_SIZE(glyph.shown), L"<U+%04X>", point)
                               : swprintf(glyph.shown, ARRAY_SIZE(glyph.shown), L"\\x%02x",
                                          (unsigned char)*text);
    } else {
        for (size_t marks = 1; marks <= MARKS_MAX; marks++) {
            size = text_decode_utf8(text + glyph.size, length - glyph.size, &point);
            if (!size || width_of(point) != 0)
                break;
            glyph.shown[marks] = (wchar_t)point;
            glyph.size += size;
        }
    }
    return glyph;
}

static attr_t attributes_of(enum look look)
{
    return looks[look].attributes | (has_colour && looks[look].colour ? COLOR_PAIR(look) : 0);
}

/* Goes through what fits into *width, and leaves there what it has taken. NULL draws nothing. */
static size_t walk(const enum look *look, const char *text, size_t length, int *width)
{
    size_t at = 0;
    int column = 0;
    while (at < length) {
        struct glyph glyph = read_glyph(text + at, length - at, column);
        if (column + glyph.width > *width)
            break;
        if (look) {
            attrset(attributes_of(*look) ^ (glyph.is_escape ? A_REVERSE : 0));
            addwstr(glyph.shown);
        }
        column += glyph.width;
        at += glyph.size;
    }
    *width = column;
    return at;
}

size_t terminal_fit(const char *text, size_t length, int width)
{
    return walk(NULL, text, length, &width);
}

/* The last column stays free, so that the cursor never moves on to the next row. */
size_t terminal_put(enum look look, const char *text, size_t length)
{
    return walk(&look, text, length, &(int){COLS - 1 - getcurx(stdscr)});
}

void terminal_print(enum look look, const char *format, ...)
{
    autofree char *text = text_format_rest(format);
    if (text)
        terminal_put(look, text, strlen(text));
}

void terminal_put_field(enum look look, const char *text, int width)
{
    int end = getcurx(stdscr) + width;
    size_t length = strlen(text);
    if (terminal_fit(text, length, width) < length) {
        size_t at = terminal_put(look, text, terminal_fit(text, length, (width - 3) / 3));
        terminal_print(look, "...");
        int room = end - getcurx(stdscr);
        while (at + terminal_fit(text + at, length - at, room) < length)
            at += read_glyph(text + at, length - at, 0).size;
        text += at;
    }
    terminal_print(look, "%s", text);
    if (end > getcurx(stdscr))
        terminal_print(look, "%*s", end - getcurx(stdscr), "");
}
