#include "cli/draft/review/screen.h"

#include <sys/param.h>

enum {
    COLUMNS_MIN = 30,
    LINES_MIN = 6,
};

static bool is_too_small(void)
{
    return COLS < COLUMNS_MIN || LINES < LINES_MIN;
}

void screen_free(struct screen *screen)
{
    page_free(&screen->page);
    texts_free(&screen->texts);
}

void screen_show(struct screen *screen, const struct view *view)
{
    page_free(&screen->page);
    screen->view = view;
    if (view->fill)
        view->fill(screen);
    /* A part of a file must not pass for all of it. */
    if (screen->page.rows.failed && view != &problem_view) {
        error_fill_system(&screen->problem, ENOMEM, "cannot show this");
        screen_show(screen, &problem_view);
    }
}

void screen_refill(struct screen *screen)
{
    struct page *page = &screen->page;
    size_t line = page->top < page_count(page) ? page_row(page, page->top)->line : 0, top = 0;
    screen_show(screen, screen->view);
    while (top < page_count(page) && page_row(page, top)->line < line)
        top++;
    page_scroll_to(page, top);
}

static void draw(struct screen *screen)
{
    const struct view *view = screen->view;
    erase();
    if (is_too_small()) {
        attrset(A_NORMAL);
        addstr("The terminal is too small.");
        return;
    }
    view->draw(screen);
    move(LINES - 1, 0);
    terminal_put_field(LOOK_BAR, (int)strlen(view->keys) < COLS ? view->keys : view->few_keys,
                       COLS - 1);
}

enum outcome screen_run(struct screen *screen)
{
    screen->outcome = OUTCOME_NONE;
    screen->selected = MIN(screen->selected, MAX(screen->items->count, 1) - 1);
    screen_show(screen, screen->problem.number ? &problem_view : &list_view);
    for (int columns = COLS, lines = LINES; screen->outcome == OUTCOME_NONE;) {
        /* The size may also have changed while the terminal was left. */
        refresh();
        if (!is_too_small() && (columns != COLS || lines != LINES)) {
            columns = COLS;
            lines = LINES;
            screen_refill(screen);
        }
        draw(screen);
        bool was_shown = !is_too_small();
        int key = terminal_read_key();
        if (key == KEY_CTRL_C) {
            screen->outcome = OUTCOME_INTERRUPT;
        } else if (key != KEY_RESIZE && was_shown) {
            screen->hint = NULL;
            screen->view->press(screen, key);
        }
    }
    return screen->outcome;
}

void screen_press_common(struct screen *screen, int key)
{
    if (key == 'r') {
        screen->outcome = OUTCOME_RELOAD;
    } else if (key == '?') {
        screen->behind = screen->view;
        screen->behind_top = screen->page.top;
        screen_show(screen, &help_view);
    } else if (key == 'a') {
        screen->hint = "Nothing is decided yet: y keeps, n drops.";
        EACH_ITEM (item, screen->items) {
            if (item_decisions(item) != DECIDED(DECISION_NONE))
                screen->hint = NULL;
        }
        if (!screen->hint)
            screen_show(screen, &apply_view);
    }
}

void screen_draw_title(const char *left, const char *right)
{
    int width = COLS - 1, right_width = (int)strlen(right) + 2;
    move(0, 0);
    terminal_put_field(LOOK_BAR, left, right_width < width - 12 ? width - right_width : width);
    terminal_print(LOOK_BAR, "  %s", right);
}

void screen_draw_status(const struct screen *screen, enum look look, const char *text)
{
    move(LINES - 2, 0);
    terminal_print(screen->hint ? LOOK_WARNING : look, "%s", screen->hint ?: text);
}

const char *screen_name(struct buffer *name, const struct screen *screen, const struct item *item)
{
    autobuffer struct buffer path = {0};
    buffer_truncate(name, 0);
    if (screen->items->review->overlays->next)
        buffer_printf(name, "%s: ", item->change->overlay->manifest.mount_path);
    buffer_puts(name, entry_name(&path, &item->entry, " => "));
    return name->failed ? "?" : name->data;
}

void screen_put_decisions(unsigned decisions)
{
    static const struct {
        enum look look;
        const char *word;
    } words[] = {
        [DECISION_NONE] = {LOOK_PLAIN, "undecided"}, [DECISION_KEEP] = {LOOK_NEW, "keep"},
        [DECISION_DROP] = {LOOK_OLD, "drop"},        [DECISION_BOTH] = {LOOK_NEW, "both"},
        [DECISIONS] = {LOOK_HUNK, "by hunk"},
    };
    size_t which = 0;
    while (which < DECISIONS && decisions != DECIDED(which))
        which++;
    terminal_print(words[which].look, "%-9s", words[which].word);
}

enum decision screen_decision_of(int key)
{
    return key == 'y' || key == 'Y'   ? DECISION_KEEP
           : key == 'n' || key == 'N' ? DECISION_DROP
           : key == 'u' || key == 'U' ? DECISION_NONE
                                      : DECISIONS;
}

bool screen_allows(struct screen *screen, const struct item *item, enum decision decision)
{
    if (decision == DECISION_KEEP && !item->can_keep)
        screen->hint = "A conflict over a directory cannot be kept. Drop it, or settle it by hand.";
    else if (item->first != item->last)
        screen->hint = "This directory is decided together with all that is in it.";
    return decision != DECISION_KEEP || item->can_keep;
}
