/* The screens of `sbxfs review`. They read files and record decisions, and change nothing. */
#pragma once

#include "cli/draft/review/page.h"
#include "draft/review/decide/items.h"

enum outcome {
    OUTCOME_NONE,
    OUTCOME_APPLY,
    OUTCOME_RELOAD,
    OUTCOME_QUIT,
    OUTCOME_INTERRUPT,
};

struct screen {
    struct items *items;
    size_t selected, list_top;
    const struct view *view;
    const struct view *behind; /* what the help leads back to */
    size_t behind_top;
    struct page page;
    struct texts texts; /* of the selected item, while it is open */
    size_t hunk;        /* the first of those that are selected in it */
    const char *hint;   /* until the next key */
    struct error problem;
    enum outcome outcome;
};

struct view {
    const char *keys, *few_keys;         /* for the last row: the first that fits */
    void (*fill)(struct screen *screen); /* makes the page, or NULL */
    void (*draw)(struct screen *screen); /* all but the last row */
    void (*press)(struct screen *screen, int key);
};

extern const struct view list_view, file_view;                           /* list.c, file.c */
extern const struct view help_view, apply_view, quit_view, problem_view; /* notices.c */

/*
 * With the terminal entered and `items` set: shows the list, or first `problem` if that is set,
 * until the person wants something done.
 */
enum outcome screen_run(struct screen *screen);
void screen_free(struct screen *screen);

/* For the views. */

void screen_show(struct screen *screen, const struct view *view);
/* Makes the page again, and keeps its place. */
void screen_refill(struct screen *screen);
/* Handles the keys that the list and a file have in common. */
void screen_press_common(struct screen *screen, int key);
void screen_draw_title(const char *left, const char *right);
/* The row above the keys. The hint, if there is one, takes its place. */
void screen_draw_status(const struct screen *screen, enum look look, const char *text);
/* Replaces the content of `name`, and returns it. */
const char *screen_name(struct buffer *name, const struct screen *screen, const struct item *item);
/* Draws a word for a set of decisions, in nine columns. */
void screen_put_decisions(unsigned decisions);
/* y, n and u in either case. DECISIONS for any other key. */
enum decision screen_decision_of(int key);
/* False, with a hint, if that decision cannot be made on the item. */
bool screen_allows(struct screen *screen, const struct item *item, enum decision decision);
/* Shows the selected item. */
void file_open(struct screen *screen);

static inline struct item *screen_item(const struct screen *screen)
{
    return &screen->items->all[screen->selected];
}
