#include "cli/draft/review/page.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

enum {
    MARGINS = 3, /* the caller's column, the mark, and the last column */
    BARS = 3,
};

void page_free(struct page *page)
{
    for (size_t at = 0; at < page->owned.length; at += sizeof(char *))
        free(*(char **)(page->owned.data + at));
    buffer_free(&page->owned);
    buffer_free(&page->rows);
    *page = (struct page){0};
}

static void add_rows(struct page *page, struct row row, bool at_spaces)
{
    size_t rest = row.length;
    row.line = page->lines++;
    row.part = page->part;
    do {
        row.length = terminal_fit(row.text, rest, COLS - MARGINS) ?: MIN(rest, 1);
        const char *space = memrchr(row.text, ' ', row.length);
        if (at_spaces && space && row.length < rest)
            row.length = (size_t)(space + 1 - row.text);
        buffer_append(&page->rows, &row, sizeof row);
        row.text += row.length;
        rest -= row.length;
        row.is_wrapped = true;
    } while (rest);
}

void page_add_line(struct page *page, enum look look, char mark, const char *text, size_t length)
{
    add_rows(page, (struct row){text, length, .look = look, .mark = mark}, false);
}

void page_print(struct page *page, enum look look, const char *format, ...)
{
    autofree char *text = text_format_rest(format);
    buffer_append(&page->owned, &text, sizeof text);
    page->rows.failed |= !text || page->owned.failed;
    if (!text || page->owned.failed)
        return;
    add_rows(page, (struct row){text, strlen(text), .look = look}, true);
    text = NULL;
}

size_t page_height(void)
{
    return (size_t)MAX(LINES - BARS, 1);
}

size_t page_move(int key, size_t at, size_t count)
{
    size_t last = count ? count - 1 : 0;
    switch (key) {
    case KEY_UP:
    case 'k':
        return at - MIN(at, 1);
    case KEY_DOWN:
    case 'j':
        return MIN(at + 1, last);
    case KEY_PPAGE:
    case '-':
        return at - MIN(at, page_height());
    case KEY_NPAGE:
    case ' ':
        return MIN(at + page_height(), last);
    case KEY_HOME:
    case 'g':
        return 0;
    case KEY_END:
    case 'G':
        return last;
    default:
        return at;
    }
}

void page_scroll_to(struct page *page, size_t top)
{
    size_t count = page_count(page);
    page->top = MIN(top, count - MIN(count, page_height()));
}

void page_scroll(struct page *page, int key)
{
    page_scroll_to(page, page_move(key, page->top, page_count(page)));
}

void page_draw(const struct page *page)
{
    for (size_t y = 0; y < page_height() && page->top + y < page_count(page); y++) {
        const struct row *row = page_row(page, page->top + y);
        move((int)y + 1, 1);
        terminal_print(row->look, "%c", !row->mark ? ' ' : row->is_wrapped ? '\\' : row->mark);
        terminal_put(row->look, row->text, row->length);
    }
}
