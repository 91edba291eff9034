/* Text that scrolls between the title and the two last rows. A long line wraps, so none is cut. */
#pragma once

#include "base/buffer.h"
#include "cli/draft/review/terminal.h"

struct row {
    const char *text;
    size_t length;
    size_t line; /* the rows of one line have the same number */
    size_t part; /* the caller's number for the part of the page that it is in */
    enum look look;
    char mark;       /* before the first row of a line; the others get a backslash */
    bool is_wrapped; /* it is not the first */
};

struct page {
    struct buffer rows;
    struct buffer owned; /* of char * */
    size_t lines;
    size_t top;  /* the first row on the screen */
    size_t part; /* for the rows that are added next */
};

void page_free(struct page *page);
/* One line of a file, without its newline. `text` must outlast the page. */
void page_add_line(struct page *page, enum look look, char mark, const char *text, size_t length);
/* A paragraph, which wraps between words. */
void page_print(struct page *page, enum look look, const char *format, ...) printf_like(3, 4);

static inline size_t page_count(const struct page *page)
{
    return page->rows.length / sizeof(struct row);
}

static inline const struct row *page_row(const struct page *page, size_t index)
{
    return (const struct row *)page->rows.data + index;
}

/* How many rows the screen has for it. */
size_t page_height(void);
/* Where a key that moves through `count` rows leads from `at`. Any other key stays there. */
size_t page_move(int key, size_t at, size_t count);
/* Both keep the screen filled if they can. */
void page_scroll_to(struct page *page, size_t top);
void page_scroll(struct page *page, int key);
/* The first column of the screen is left to the caller. */
void page_draw(const struct page *page);
