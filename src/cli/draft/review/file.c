/* One file, with its hunks. A part of its page is numbered by its first hunk. */
#include <inttypes.h>
#include <sys/param.h>

#include "cli/draft/review/screen.h"
#include "draft/review/draft_session.h"

/* Marks the row on which draw() puts a part's decision. */
#define HEADING '@'

enum {
    DECISION_COLUMN = 4
};

static void add_lines(struct page *page, enum look look, char mark, const struct buffer *text,
                      size_t start, size_t end)
{
    while (start < end) {
        const char *line = text->data + start, *newline = memchr(line, '\n', end - start);
        size_t length = newline ? (size_t)(newline - line) : end - start;
        page_add_line(page, look, mark, line, length);
        if (!newline && mark != ' ')
            page_print(page, LOOK_PLAIN, "(no newline at the end)");
        start += length + 1;
    }
}

static void add_span(struct screen *screen, const struct hunk *hunk, enum text_version version)
{
    static const enum look looks[] = {LOOK_PLAIN, LOOK_OLD, LOOK_NEW};
    static const char marks[] = {'=', '-', '+'};
    const struct item *item = screen_item(screen);
    const struct span *span = &hunk->in[version];
    const struct buffer *text = &screen->texts.of[version];
    if (S_ISLNK(item->sides[version]->mode) && span->lines)
        page_add_line(&screen->page, looks[version], marks[version], text->data + span->start,
                      span->end - span->start);
    else
        add_lines(&screen->page, looks[version], marks[version], text, span->start, span->end);
}

static size_t lines_before(const struct buffer *text, size_t at, size_t limit)
{
    for (int i = 0; i < HUNK_CONTEXT && at > limit; i++) {
        const char *newline = memrchr(text->data + limit, '\n', at - limit - 1);
        at = newline ? (size_t)(newline + 1 - text->data) : limit;
    }
    return at;
}

static size_t lines_after(const struct buffer *text, size_t at, size_t limit)
{
    for (int i = 0; i < HUNK_CONTEXT && at < limit; i++) {
        const char *newline = memchr(text->data + at, '\n', limit - at);
        at = newline ? (size_t)(newline + 1 - text->data) : limit;
    }
    return at;
}

static void add_conflict(struct screen *screen, const struct hunk *hunk)
{
    static const struct {
        enum text_version version;
        const char *title;
    } sides[] = {
        {TEXT_HOST, "The host has (n leaves this)"},
        {TEXT_BASE, "Both started from"},
        {TEXT_DRAFT, "The draft has (y takes this, b takes both)"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        page_print(&screen->page, LOOK_WARNING, "%s:%s", sides[i].title,
                   hunk->in[sides[i].version].lines ? "" : " nothing");
        add_span(screen, hunk, sides[i].version);
    }
}

static void add_text_hunks(struct screen *screen, size_t index, size_t end)
{
    const struct buffer *hunks = &screen_item(screen)->hunks, *host = &screen->texts.of[TEXT_HOST];
    size_t at = lines_before(host, hunks_at(hunks, index)->in[TEXT_HOST].start,
                             index ? hunks_at(hunks, index - 1)->in[TEXT_HOST].end : 0);
    for (; index < end; index++) {
        const struct hunk *hunk = hunks_at(hunks, index);
        add_lines(&screen->page, LOOK_PLAIN, ' ', host, at, hunk->in[TEXT_HOST].start);
        if (hunk->kind == HUNK_CONFLICT) {
            add_conflict(screen, hunk);
        } else {
            add_span(screen, hunk, TEXT_HOST);
            add_span(screen, hunk, TEXT_DRAFT);
        }
        at = hunk->in[TEXT_HOST].end;
    }
    size_t next =
        end < hunks_count(hunks) ? hunks_at(hunks, end)->in[TEXT_HOST].start : host->length;
    add_lines(&screen->page, LOOK_PLAIN, ' ', host, at, lines_after(host, at, next));
}

static void add_heading(struct page *page)
{
    page_add_line(page, LOOK_HUNK, HEADING, "@", 1);
}

static void add_hunk(struct screen *screen, size_t index)
{
    const struct item *item = screen_item(screen);
    const struct hunk *hunk = hunks_at(&item->hunks, index);
    struct page *page = &screen->page;
    if (item->is_divisible) {
        page->part = index;
        add_heading(page);
    }
    if (hunk->kind == HUNK_NAME) {
        autobuffer struct buffer name = {0};
        page_print(page, LOOK_PLAIN, "Rename %s", screen_name(&name, screen, item));
    } else if (hunk->kind == HUNK_MODE) {
        page_print(page, LOOK_PLAIN, "Mode %03o => %03o", item->entry.old->mode & 07777,
                   item->new_mode & 07777);
    } else if (hunk->kind != HUNK_FILE) {
        if (!item->is_divisible && (index > 0 || hunk->in[TEXT_HOST].line > 0))
            page_print(page, LOOK_HUNK, "At line %zu:", hunk->in[TEXT_HOST].line + 1);
        add_text_hunks(screen, index, item_hunk_end(item, index));
    }
}

static void add_side(struct page *page, enum look look, char mark, const struct side *side)
{
    const char *whose = mark == '-' ? "- now on the host" : "+ if it is kept";
    if (S_ISREG(side->mode))
        page_print(page, look, "%s: a file of %" PRIu64 " byte%s, mode %03o", whose, side->size,
                   plural(side->size), side->mode & 07777);
    else if (side_is_dir(side))
        page_print(page, look, "%s: a directory, mode %03o", whose, side->mode & 07777);
    else
        page_print(page, look, "%s: %s", whose,
                   S_ISLNK(side->mode) ? "a symlink"
                   : side_exists(side) ? "a special file"
                                       : "nothing");
}

static void add_whole(struct screen *screen)
{
    const struct item *item = screen_item(screen);
    struct page *page = &screen->page;
    add_heading(page);
    add_side(page, LOOK_OLD, '-', item->entry.old);
    if (item->sides[TEXT_BASE] == item->sides[TEXT_HOST])
        add_side(page, LOOK_NEW, '+', item->entry.new);
    if (item->content == CONTENT_BINARY)
        page_print(page, LOOK_WARNING, "The content is binary, and is not shown.");
    if (item->content == CONTENT_TOO_LARGE)
        page_print(page, LOOK_WARNING, "The content is too large to show here; see sbxfs diff.");
}

static void fill(struct screen *screen)
{
    const struct item *item = screen_item(screen);
    const struct change *change = item->change;
    struct page *page = &screen->page;
    autobuffer struct buffer name = {0};
    page_print(page, LOOK_BOLD, "%s", screen_name(&name, screen, item));
    if (item->hazard)
        page_print(page, LOOK_WARNING, "This can run code on the host: %s.", item->hazard);
    if (hazard_gives_away(change))
        page_print(page, LOOK_WARNING, "It gets the owner %u:%u.", change->draft.uid,
                   change->draft.gid);
    if (change->conflict)
        page_print(page, LOOK_WARNING, "Conflict: %s.", change->conflict);
    if (!item->is_divisible)
        add_whole(screen);
    for (size_t i = 0; i < hunks_count(&item->hunks); i = item_hunk_end(item, i))
        add_hunk(screen, i);
}

void file_open(struct screen *screen)
{
    struct item *item = screen_item(screen);
    texts_free(&screen->texts);
    screen->hunk = 0;
    int result = item_read(item, &screen->texts);
    if (result == -ESTALE) {
        screen->hint = "That file has changed meanwhile. Press r to read the draft again.";
        screen_show(screen, &list_view);
    } else if (result < 0) {
        change_fail(item->change, result, "read", &screen->problem);
        screen_show(screen, &problem_view);
    } else {
        item->was_opened = true;
        item->is_changed = false;
        screen_show(screen, &file_view);
    }
}

/* The first hunk after the part at `index`. */
static size_t part_end(const struct item *item, size_t index)
{
    return item->is_divisible ? item_hunk_end(item, index) : hunks_count(&item->hunks);
}

/* Counts the parts that start before that hunk. */
static size_t parts_before(const struct item *item, size_t end)
{
    size_t count = 0;
    for (size_t i = 0; i < end; i = part_end(item, i))
        count++;
    return count;
}

static void draw_heading(const struct item *item, size_t index)
{
    const struct hunk *hunk = hunks_at(&item->hunks, index);
    screen_put_decisions(item->is_divisible ? DECIDED(hunk->decision) : item_decisions(item));
    if (!item->is_divisible)
        terminal_print(LOOK_HUNK, " the whole file");
    else if (hunk->kind == HUNK_LINES || hunk->kind == HUNK_CONFLICT)
        terminal_print(LOOK_HUNK, " %sat line %zu", hunk->kind == HUNK_CONFLICT ? "conflict " : "",
                       hunk->in[TEXT_HOST].line + 1);
}

static void draw(struct screen *screen)
{
    const struct item *item = screen_item(screen);
    const struct page *page = &screen->page;
    /* The keys must not decide on a hunk that has left the screen. */
    size_t end = MIN(page->top + page_height(), page_count(page));
    screen->hunk = MAX(screen->hunk, page_row(page, page->top)->part);
    screen->hunk = MIN(screen->hunk, page_row(page, end - 1)->part);
    autobuffer struct buffer name = {0};
    autofree char *place =
        text_format("file %zu of %zu", screen->selected + 1, screen->items->count);
    screen_draw_title(screen_name(&name, screen, item), place ?: "");
    page_draw(page);
    for (size_t at = page->top; at < end; at++) {
        const struct row *row = page_row(page, at);
        int y = (int)(at - page->top) + 1;
        move(y, 0);
        if (row->part == screen->hunk)
            terminal_print(LOOK_HUNK, row->mark == HEADING ? ">" : "|");
        move(y, DECISION_COLUMN);
        if (row->mark == HEADING)
            draw_heading(item, row->part);
    }
    move(LINES - 2, 0);
    if (screen->hint) {
        screen_draw_status(screen, LOOK_PLAIN, "");
        return;
    }
    screen_put_decisions(DECIDED(hunks_at(&item->hunks, screen->hunk)->decision));
    terminal_print(LOOK_PLAIN, " hunk %zu of %zu", parts_before(item, screen->hunk) + 1,
                   parts_before(item, hunks_count(&item->hunks)));
    if (end < page_count(page))
        terminal_print(LOOK_BOLD, ", %zu more row%s below", page_count(page) - end,
                       plural(page_count(page) - end));
}

static void select_part(struct screen *screen, size_t hunk)
{
    struct page *page = &screen->page;
    size_t first = 0, end;
    while (first < page_count(page) && page_row(page, first)->part < hunk)
        first++;
    for (end = first; end < page_count(page) && page_row(page, end)->part == hunk;)
        end++;
    screen->hunk = hunk;
    if (first < page->top || end > page->top + page_height())
        page_scroll_to(page, first);
}

static void open_neighbour(struct screen *screen, bool forward)
{
    if (forward ? screen->selected + 1 == screen->items->count : screen->selected == 0) {
        screen_show(screen, &list_view);
        return;
    }
    screen->selected += forward ? 1 : -1;
    file_open(screen);
}

static void step(struct screen *screen, bool forward, bool to_next_file)
{
    const struct item *item = screen_item(screen);
    size_t next = part_end(item, screen->hunk), previous = 0;
    while (part_end(item, previous) < screen->hunk)
        previous = part_end(item, previous);
    if (!forward || next < hunks_count(&item->hunks))
        select_part(screen, forward ? next : previous);
    else if (to_next_file)
        open_neighbour(screen, true);
}

/* At either end, the keys move on through the hunks. */
static void scroll_or_step(struct screen *screen, int key)
{
    struct page *page = &screen->page;
    size_t top = page->top, way = page_move(key, 1, 3);
    page_scroll(page, key);
    size_t last = MIN(page->top + page_height(), page_count(page)) - 1;
    if (way != 1 && page->top == top && screen->hunk != page_row(page, way ? last : top)->part) {
        step(screen, way != 0, false);
        page->top = top;
    }
}

static void split(struct screen *screen)
{
    struct item *item = screen_item(screen);
    size_t end = item_hunk_end(item, screen->hunk);
    if (!item->is_divisible || end == screen->hunk + 1) {
        screen->hint = "This hunk cannot be split.";
        return;
    }
    for (size_t i = screen->hunk; i < end; i++)
        hunks_at(&item->hunks, i)->is_joined = false;
    screen_refill(screen);
    select_part(screen, screen->hunk);
}

static void decide_hunk(struct screen *screen, enum decision decision)
{
    struct item *item = screen_item(screen);
    bool is_conflict = hunks_at(&item->hunks, screen->hunk)->kind == HUNK_CONFLICT;
    if (decision == DECISION_BOTH && (!is_conflict || !item->is_divisible)) {
        screen->hint = "Only where both sides changed the same lines can both be kept.";
    } else if (screen_allows(screen, item, decision)) {
        item_decide_hunk(item, screen->hunk, decision);
        if (decision != DECISION_NONE)
            step(screen, true, true);
    }
}

static void decide_file(struct screen *screen, enum decision decision)
{
    if (!screen_allows(screen, screen_item(screen), decision))
        return;
    item_decide(screen_item(screen), decision);
    if (decision != DECISION_NONE)
        open_neighbour(screen, true);
}

static void press(struct screen *screen, int key)
{
    scroll_or_step(screen, key);
    if (key == 'q' || key == KEY_LEFT || key == KEY_ESCAPE)
        screen_show(screen, &list_view);
    else if (key == '\t' || key == 'J' || key == KEY_BTAB || key == 'K')
        step(screen, key == '\t' || key == 'J', false);
    else if (key == ']' || key == '[')
        open_neighbour(screen, key == ']');
    else if (key == 's')
        split(screen);
    else if (key == 'b')
        decide_hunk(screen, DECISION_BOTH);
    else if (key == 'Y' || key == 'N' || key == 'U')
        decide_file(screen, screen_decision_of(key));
    else if (screen_decision_of(key) != DECISIONS)
        decide_hunk(screen, screen_decision_of(key));
    else
        screen_press_common(screen, key);
}

const struct view file_view = {
    .keys = "y keep  n drop  u undecide  Y/N/U file  Tab next  s split  q list  ? help",
    .few_keys = "y keep n drop q list ? help",
    .fill = fill,
    .draw = draw,
    .press = press,
};
