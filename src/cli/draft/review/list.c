/* The list of files. */
#include <sys/param.h>

#include "cli/draft/review/screen.h"
#include "draft/review/decide/decide.h"

enum {
    NAME_COLUMN = 18,
    COUNTS_WIDTH = 16,
    WIDE = 60, /* enough columns for the counts */
};

static void put_counts(const struct item *item)
{
    if (item->content != CONTENT_TEXT) {
        terminal_print(LOOK_PLAIN, item->content == CONTENT_BINARY ? " binary" : " large");
        return;
    }
    if (item->added)
        terminal_print(LOOK_NEW, " +%zu", item->added);
    if (item->removed)
        terminal_print(LOOK_OLD, " -%zu", item->removed);
}

static void draw_item(const struct screen *screen, const struct item *item)
{
    autobuffer struct buffer name = {0};
    bool is_selected = item == screen_item(screen);
    terminal_print(LOOK_BOLD, is_selected ? "> " : "  ");
    screen_put_decisions(item_decisions(item));
    terminal_print(LOOK_PLAIN, " %c ", entry_status(&item->entry));
    terminal_print(LOOK_WARNING, "%c%c%c ", item->is_changed ? '*' : ' ',
                   item->change->conflict ? 'C' : ' ', item->hazard ? '!' : ' ');
    terminal_put_field(is_selected ? LOOK_BOLD : LOOK_PLAIN, screen_name(&name, screen, item),
                       COLS - 1 - NAME_COLUMN - (COLS >= WIDE ? COUNTS_WIDTH : 0));
    put_counts(item);
}

static void draw_status(const struct screen *screen)
{
    const struct item *item = screen_item(screen);
    autobuffer struct buffer text = {0};
    if (item->is_changed)
        buffer_puts(&text, "* changed meanwhile.  ");
    if (item->hazard)
        buffer_printf(&text, "! can run code: %s.  ", item->hazard);
    if (item->change->conflict)
        buffer_printf(&text, "C conflict: %s.", item->change->conflict);
    screen_draw_status(screen, text.data ? LOOK_WARNING : LOOK_PLAIN,
                       text.data
                           ?: "keep: to the source.  drop: out of the draft.  "
                              "undecided: stays in the draft.");
}

static void draw(struct screen *screen)
{
    const struct items *items = screen->items;
    struct decision_counts counts = decide_count(items);
    autofree char *title = text_format("Session %s, file %zu of %zu", items->review->session,
                                       MIN(screen->selected + 1, items->count), items->count);
    autofree char *totals = text_format("%zu keep, %zu drop, %zu undecided", counts.kept,
                                        counts.dropped, counts.undecided);
    screen_draw_title(title ?: "", totals ?: "");
    size_t height = page_height(), *top = &screen->list_top;
    *top = MIN(MIN(*top, screen->selected), items->count - MIN(items->count, height));
    if (screen->selected >= *top + height)
        *top = screen->selected + 1 - height;
    for (size_t y = 0; y < height && *top + y < items->count; y++) {
        move((int)y + 1, 0);
        draw_item(screen, &items->all[*top + y]);
    }
    if (items->count)
        draw_status(screen);
    else
        screen_draw_status(screen, LOOK_PLAIN, "The draft has no changes.");
}

static bool has_conflict(const struct item *first)
{
    for (const struct item *item = first; item <= first->last; item++) {
        if (item->change->conflict)
            return true;
    }
    return false;
}

/* Neither Y nor N undoes a decision, and Y writes over nothing of the host's. */
static void decide_all(struct screen *screen, enum decision decision)
{
    EACH_ITEM (item, screen->items) {
        bool is_open = item_decisions(item) & DECIDED(DECISION_NONE);
        if (decision == DECISION_KEEP && is_open && has_conflict(item->first)) {
            screen->hint = "Files with a conflict (C) are still undecided: choose for each.";
            continue;
        }
        EACH_HUNK (hunk, &item->hunks) {
            if (decision == DECISION_NONE || hunk->decision == DECISION_NONE)
                hunk->decision = decision;
        }
    }
}

static void select_next_marked(struct screen *screen)
{
    const struct items *items = screen->items;
    for (size_t step = 1; step <= items->count; step++) {
        const struct item *item = &items->all[(screen->selected + step) % items->count];
        if (item->hazard || item->change->conflict || item->is_changed) {
            screen->selected = (size_t)(item - items->all);
            return;
        }
    }
    screen->hint = "No file is marked.";
}

static void decide_selected(struct screen *screen, enum decision decision)
{
    struct item *item = screen_item(screen);
    if (decision == DECISION_KEEP && item->change->conflict && !item->was_opened) {
        file_open(screen);
        screen->hint = "Keeping this writes over the host's change. Here are both sides.";
    } else if (screen_allows(screen, item, decision)) {
        item_decide(item, decision);
        screen->selected =
            MIN((size_t)(item->last - screen->items->all) + 1, screen->items->count - 1);
    }
}

static void press(struct screen *screen, int key)
{
    struct decision_counts counts = decide_count(screen->items);
    screen->selected = page_move(key, screen->selected, screen->items->count);
    if (key == 'q' && (counts.kept || counts.dropped))
        screen_show(screen, &quit_view);
    else if (key == 'q')
        screen->outcome = OUTCOME_QUIT;
    else if (key == 'Y' || key == 'N' || key == 'U')
        decide_all(screen, screen_decision_of(key));
    else if (key == '\t')
        select_next_marked(screen);
    else if (screen->items->count && (key == '\n' || key == KEY_RIGHT))
        file_open(screen);
    else if (screen->items->count && screen_decision_of(key) != DECISIONS)
        decide_selected(screen, screen_decision_of(key));
    else
        screen_press_common(screen, key);
}

const struct view list_view = {
    .keys = "Enter open  y keep  n drop  u undecide  Y/N/U all  a apply  q quit  ? help",
    .few_keys = "y keep n drop a apply ? help",
    .draw = draw,
    .press = press,
};
