/* The screens that only tell or ask something. */
#include "cli/draft/review/screen.h"
#include "draft/review/decide/decide.h"

static void draw(struct screen *screen)
{
    const struct page *page = &screen->page;
    autofree char *title = text_format("Session %s", screen->items->review->session);
    screen_draw_title(title ?: "", "");
    page_draw(page);
    screen_draw_status(screen, LOOK_BOLD,
                       page->top + page_height() < page_count(page) ? "Space shows more." : "");
}

static bool leads_back(struct screen *screen, int key)
{
    page_scroll(&screen->page, key);
    return key == 'q' || key == 'n' || key == KEY_ESCAPE || key == KEY_LEFT;
}

static void fill_help(struct screen *screen)
{
    static const char *const lines[] = {
        "Nothing changes until you press a, and confirm. Then:",
        " keep       goes to the source, and leaves the draft",
        " drop       is removed from the draft, and the source stays as it is",
        " undecided  stays in the draft",
        "",
        "In the list:",
        " y n u      keep, drop or undecide the file",
        " Y N        keep or drop all that is undecided; Y passes over conflicts",
        " U          undecide everything",
        " Enter      open the file",
        " Tab        go to the next file with a mark",
        " q          quit",
        "Marks: ! can run code on the host, C conflict, * changed meanwhile",
        "Status: A added, M modified, D deleted, R renamed, T other type",
        "",
        "In a file:",
        " y n u      keep, drop or undecide the hunk",
        " Y N U      the same for the whole file",
        " b          in a conflict, keep both sides: the host's lines come first",
        " s          split the hunk",
        " J K        go to the next or previous hunk; also Tab and Shift-Tab",
        " ] [        go to the next or previous file",
        " q          go back to the list",
        "In a conflict, keep takes the draft's side and drop leaves the host's.",
        "A backslash at the left continues a long line. Control characters,",
        "invisible ones and invalid UTF-8 are shown by number, in reverse.",
        "",
        "In both:",
        " j k        move down and up; also the arrows",
        " Space -    move a page; also Page Down and Page Up",
        " g G        go to the top or the end",
        " a          apply the decisions",
        " r          read the draft and the source again",
        " Ctrl-C     quit at once, and change nothing",
    };
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        page_print(&screen->page, text_ends_with(lines[i], ":") ? LOOK_BOLD : LOOK_PLAIN, "%s",
                   lines[i]);
}

static void press_in_help(struct screen *screen, int key)
{
    if (!leads_back(screen, key) && key != '?' && key != '\n')
        return;
    screen_show(screen, screen->behind);
    page_scroll_to(&screen->page, screen->behind_top);
}

const struct view help_view = {"q back", "q back", fill_help, draw, press_in_help};

static bool runs_code(const struct item *item)
{
    return item->hazard && item_decisions(item) & DECIDED_TO_APPLY;
}

static bool overrides_host(const struct item *item)
{
    bool has_base = item->sides[TEXT_BASE] != item->sides[TEXT_HOST], overrides = false;
    EACH_HUNK (hunk, &item->hunks)
        overrides |= hunk->decision == DECISION_KEEP && (!has_base || hunk->kind == HUNK_CONFLICT);
    return item->change->conflict && overrides;
}

static bool is_dropped(const struct item *item)
{
    return item_decisions(item) & DECIDED(DECISION_DROP);
}

static void add_names(struct screen *screen, bool (*applies)(const struct item *),
                      const char *title)
{
    autobuffer struct buffer name = {0};
    EACH_ITEM (item, screen->items) {
        if (!applies(item))
            continue;
        if (!name.data) {
            page_print(&screen->page, LOOK_PLAIN, "%s", "");
            page_print(&screen->page, LOOK_WARNING, "%s", title);
        }
        const char *note = applies == runs_code ? item->hazard
                           : applies == is_dropped && item_decisions(item) != DECIDED(DECISION_DROP)
                               ? "some hunks"
                               : NULL;
        page_print(&screen->page, LOOK_PLAIN, " %s%s%s", screen_name(&name, screen, item),
                   note ? ": " : "", note ?: "");
    }
}

static void fill_apply(struct screen *screen)
{
    struct page *page = &screen->page;
    struct decision_counts counts = decide_count(screen->items);
    size_t unopened = 0;
    EACH_ITEM (item, screen->items)
        unopened += !item->was_opened && item_decisions(item) & DECIDED_TO_APPLY;
    page_print(page, LOOK_BOLD, "Carry out these decisions?");
    page_print(page, LOOK_NEW, "Keep: changes to %zu file%s go to the source.", counts.kept,
               plural(counts.kept));
    page_print(page, LOOK_OLD, "Drop: changes to %zu file%s are removed from the draft.",
               counts.dropped, plural(counts.dropped));
    page_print(page, LOOK_PLAIN, "Undecided: changes to %zu file%s stay in the draft.",
               counts.undecided, plural(counts.undecided));
    page_print(page, LOOK_PLAIN, "Commits and ignored files are not listed, and stay there too.");
    page_print(page, LOOK_PLAIN, "sbxfs undo takes back both what is kept and what is dropped.");
    if (unopened)
        page_print(page, LOOK_WARNING, "You have not opened %zu of the files that you keep.",
                   unopened);
    add_names(screen, runs_code, "These are kept, and can run code on the host:");
    add_names(screen, overrides_host, "These are kept in place of what the host has changed:");
    add_names(screen, is_dropped, "These are dropped:");
}

static void press_in_question(struct screen *screen, int key)
{
    if (key == 'y')
        screen->outcome = screen->view == &apply_view ? OUTCOME_APPLY : OUTCOME_QUIT;
    else if (leads_back(screen, key))
        screen_show(screen, &list_view);
}

const struct view apply_view = {"y apply  n go back", "y apply  n go back", fill_apply, draw,
                                press_in_question};

static void fill_quit(struct screen *screen)
{
    page_print(&screen->page, LOOK_BOLD, "Quit without applying?");
    page_print(&screen->page, LOOK_PLAIN,
               "Your decisions are forgotten. The draft and the source stay as they are.");
}

const struct view quit_view = {"y quit  n go back", "y quit  n go back", fill_quit, draw,
                               press_in_question};

static void fill_problem(struct screen *screen)
{
    page_print(&screen->page, LOOK_WARNING, "%s", screen->problem.message);
    page_print(&screen->page, LOOK_PLAIN, "%s",
               screen->problem.number == ESTALE
                   ? "What has changed is marked with * and is undecided again. Your other "
                     "decisions still stand."
                   : "Your decisions still stand.");
}

static void press_in_problem(struct screen *screen, int key)
{
    if (leads_back(screen, key) || key == '\n') {
        screen->problem.number = 0;
        screen_show(screen, &list_view);
    }
}

const struct view problem_view = {"Enter go back", "Enter go back", fill_problem, draw,
                                  press_in_problem};
