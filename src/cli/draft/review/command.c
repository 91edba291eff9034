/* sbxfs review: reads the draft, lets a person decide, and has the decisions carried out. */
#include <signal.h>

#include "cli/draft/commands.h"
#include "cli/draft/review/screen.h"
#include "draft/owner.h"
#include "draft/review/decide/decide.h"
#include "store/reserve.h"

#define INSTEAD "use sbxfs diff %s to read the draft, and sbxfs apply %s [PATH]... to take it"

/* The draft as it was at one moment. */
struct reading {
    struct draft_session session;
    struct items items;
};

static void reading_free(struct reading **pointer)
{
    struct reading *reading = steal_pointer(pointer);
    if (!reading)
        return;
    items_free(&reading->items);
    draft_session_close(&reading->session);
    free(reading);
}

static int list_changes(struct reading *reading, struct error *err)
{
    items_free(&reading->items);
    return draft_session_read(&reading->session, false, err)
               ?: items_list(&reading->items, &reading->session.review, err);
}

/* Replaces *last, and takes over its decisions. Returns how many of them no longer hold. */
static ssize_t read_draft(const struct arguments *args, struct reading **last, struct error *err)
{
    AUTO(reading_free) struct reading *next = calloc(1, sizeof *next);
    if (!next)
        return error_system(err, ENOMEM, "cannot read the draft");
    next->session.lock = -1;
    int result = draft_session_open(&next->session, arguments_get(args, "policy"), args->operands,
                                    false, err);
    if (result == 0 && (result = list_changes(next, err)) == -EACCES && owner_override_modes())
        result = list_changes(next, err);
    /* A reader may take any time, and must not hold up an apply. */
    close_fd(&next->session.lock);
    if (result < 0)
        return result;
    size_t lost = *last ? items_carry_over(&next->items, &(*last)->items) : 0;
    reading_free(last);
    *last = steal_pointer(&next);
    return (ssize_t)lost;
}

static int carry_out(const struct arguments *args, const struct items *shown, struct error *err)
{
    autofree char *root = workspace_state_root(NULL);
    autoloan struct reserve_loan loan = reserve_borrow(root);
    DRAFT_SESSION(session);
    int result =
        draft_session_open(&session, arguments_get(args, "policy"), args->operands, true, err)
            ?: decide_apply(&session, shown, err);
    if (result == 0)
        draft_session_report_left_out(&session);
    return result;
}

static json_t *item_json(const struct item *item)
{
    static const char *const names[] = {"undecided", "kept", "dropped", "both"};
    size_t counts[DECISIONS] = {0};
    size_t hunks = item->is_divisible ? hunks_count(&item->hunks) : 1;
    for (size_t i = 0; i < hunks; i = item_hunk_end(item, i))
        counts[hunks_at(&item->hunks, i)->decision]++;
    const struct manifest *manifest = &item->change->overlay->manifest;
    json_t *object = json_pack("{so so so so}", "mount", json_text(manifest->mount_path), "source",
                               json_text(manifest->host_dir), "path", json_text(item->change->path),
                               "from", json_text(item->entry.is_rename ? item->old->path : NULL));
    for (size_t i = 0; i < DECISIONS; i++)
        json_object_set_new(object, names[i], json_integer((json_int_t)counts[i]));
    return object;
}

static void print_result(const struct arguments *args, const struct items *items)
{
    struct decision_counts counts = decide_count(items);
    if (arguments_get(args, "json")) {
        autojson json_t *top =
            json_pack("{ss sI sI sI s[]}", "session", items->review->session, "applied",
                      (json_int_t)counts.kept, "dropped", (json_int_t)counts.dropped, "left",
                      (json_int_t)counts.undecided, "items");
        EACH_ITEM (item, items)
            json_array_append_new(json_object_get(top, "items"), item_json(item));
        output_print_json(stdout, top);
    } else if (counts.kept || counts.dropped) {
        printf("applied %zu change%s and dropped %zu; %zu undecided in the draft\n", counts.kept,
               plural(counts.kept), counts.dropped, counts.undecided);
    } else {
        puts(items->count ? "nothing was applied or dropped" : "nothing to review");
    }
}

/* Applies or reloads. False if the review goes on; a failure then becomes its `problem`. */
static bool act(const struct arguments *args, struct screen *screen, struct reading **reading)
{
    struct error *problem = &screen->problem, err;
    if (screen->outcome == OUTCOME_APPLY) {
        sigset_t signals;
        sigprocmask(SIG_BLOCK, NULL, &signals);
        if (carry_out(args, screen->items, problem) == 0)
            return true;
        sigprocmask(SIG_SETMASK, &signals, NULL);
        report("%s", problem->message);
    }
    ssize_t lost = read_draft(args, reading, &err);
    if (lost < 0 && !problem->number)
        *problem = err;
    else if (lost > 0 && !problem->number)
        error_fill(problem, ESTALE, "", "%zd of the files that you decided on changed meanwhile",
                   lost);
    screen->items = &(*reading)->items;
    return false;
}

int review_main(const struct arguments *args)
{
    const char *name = args->operands[0];
    FILE *out = arguments_get(args, "json") && !isatty(STDOUT_FILENO) ? stderr : stdout;
    struct error err;
    if (!isatty(STDIN_FILENO) || !isatty(fileno(out))) {
        report("review needs a terminal; " INSTEAD, name, name);
        return EXIT_REFUSED;
    }
    AUTO(reading_free) struct reading *reading = NULL;
    if (read_draft(args, &reading, &err) < 0)
        return command_fail(&err);
    AUTO(screen_free) struct screen screen = {&reading->items};
    enum outcome outcome = reading->items.count ? OUTCOME_NONE : OUTCOME_QUIT;
    while (outcome != OUTCOME_QUIT && outcome != OUTCOME_INTERRUPT) {
        if (terminal_enter(out, &err) < 0) {
            report("%s; " INSTEAD, err.message, name, name);
            return EXIT_REFUSED;
        }
        outcome = screen_run(&screen);
        terminal_leave();
        if ((outcome == OUTCOME_APPLY || outcome == OUTCOME_RELOAD) && act(args, &screen, &reading))
            break;
    }
    if (outcome != OUTCOME_APPLY) {
        EACH_ITEM (item, screen.items)
            item_decide(item, DECISION_NONE);
        draft_session_report_left_out(&reading->session);
    }
    print_result(args, screen.items);
    return outcome == OUTCOME_INTERRUPT ? 128 + SIGINT : 0;
}
