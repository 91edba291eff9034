#include <signal.h>
#include <string.h>

#include "cli/box/progress.h"
#include "cli/draft/checkpoints.h"
#include "cli/draft/commands.h"
#include "draft/checkpoint/session.h"
#include "draft/owner.h"
#include "draft/review/draft_session.h"
#include "draft/review/show/entry.h"

typedef int printer_fn(const struct output *out, const struct overlay *overlay, struct error *err);

static struct output open_output(bool for_programs)
{
    struct output out = {stdout, isatty(STDOUT_FILENO)};
    const char *term = getenv("TERM"), *pager = getenv("PAGER"), *plain = getenv("NO_COLOR");
    if (!out.terminal || for_programs || !term || strcmp(term, "dumb") == 0)
        return out;
    out.colour = !plain || !*plain;
    if (pager && !*pager)
        return out;
    /* Quit if it fits the screen, pass colours, and leave the text there. */
    setenv("LESS", "FRX", 0);
    FILE *pipe = popen(pager ? pager : "command -v less >/dev/null && exec less; exec cat", "we");
    if (pipe) {
        /* The pager owns the terminal until it ends, so this process must outlast it. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGINT, SIG_IGN);
        out.file = pipe;
    }
    return out;
}

static bool shows_any(const struct overlay *overlay)
{
    EACH_CHANGE (change, overlay) {
        if (entry_is_shown(change))
            return true;
    }
    return false;
}

/* Each source's paths are its own, so several get headings. `git apply` passes over those. */
static int print_each(const struct output *out, const struct review *review, printer_fn *print,
                      struct error *err)
{
    size_t sources = 0;
    EACH_OVERLAY (overlay, review)
        sources += shows_any(overlay);
    int result = 0;
    EACH_OVERLAY (overlay, review) {
        autobuffer struct buffer heading = {0};
        output_quote(&heading, "", overlay->manifest.host_dir, false);
        if (result == 0 && sources > 1 && shows_any(overlay) && !heading.failed) {
            output_print(out, STYLE_WARNING, "# in %s", heading.data);
            fputc('\n', out->file);
        }
        result = result ?: print(out, overlay, err);
    }
    return result;
}

/* Output cannot be taken back, so a file that needs more rights must be found before it starts. */
static int check_readable(const struct review *review, struct error *err)
{
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            struct entry entry = entry_of(change);
            const struct side *sides[] = {entry.old, entry.new};
            for (size_t i = 0; i < ARRAY_SIZE(sides) && entry_is_shown(change); i++) {
                if (S_ISREG(sides[i]->mode) && !(sides[i]->mode & S_IRUSR))
                    return change_fail(change, -EACCES, "read", err);
            }
        }
    }
    return 0;
}

/* What --against names, and the checkpoints that are read in place of drafts. */
struct comparison {
    char *against;
    struct draft_session older;
    struct checkpoint_view views[2];
};

static void comparison_close(struct comparison *comparison)
{
    draft_session_close(&comparison->older);
    for (size_t i = 0; i < ARRAY_SIZE(comparison->views); i++)
        checkpoint_view_close(&comparison->views[i]);
    free(comparison->against);
}

static int view(struct draft_session *session, const char *checkpoint, struct checkpoint_view *out,
                struct error *err)
{
    int result = checkpoint
                     ? session_view_checkpoint(session, checkpoint, checkpoint_progress, out, err)
                     : 0;
    progress_clear();
    return result;
}

static int open_drafts(const struct arguments *args, struct draft_session *session,
                       struct comparison *comparison, struct error *err)
{
    const char *checkpoint = checkpoint_split(args->operands[0]);
    const char *against = arguments_get(args, "against");
    int result =
        draft_session_open(session, arguments_get(args, "policy"), args->operands, false, err)
            ?: view(session, checkpoint, &comparison->views[0], err);
    if (result < 0 || !against)
        return result;
    if (!(comparison->against = strdup(against)))
        return error_set(err, ENOMEM, "out of memory");
    checkpoint = checkpoint_split(comparison->against);
    return draft_session_open_beside(&comparison->older, session, comparison->against, err)
               ?: view(&comparison->older, checkpoint, &comparison->views[1], err);
}

static int read_drafts(struct draft_session *session, struct comparison *comparison,
                       struct error *err)
{
    session->review.is_only_shown = comparison->older.review.is_only_shown = true;
    return comparison->against
               ? review_against(&session->review, &comparison->older.review, session->paths, err)
               : draft_session_read(session, false, err);
}

int diff_main(const struct arguments *args)
{
    bool stat = arguments_get(args, "stat"), names = arguments_get(args, "name-status");
    bool json = arguments_get(args, "json");
    if (stat + names + json > 1)
        return command_usage_error(args, "give only one of --stat, --name-status and --json");
    DRAFT_SESSION(session);
    struct error err;
    AUTO(comparison_close) struct comparison comparison = {.older.lock = -1};
    if (open_drafts(args, &session, &comparison, &err) < 0)
        return command_fail(&err);
    const struct review *review = &session.review;
    int result = read_drafts(&session, &comparison, &err);
    if ((result ?: check_readable(review, NULL)) == -EACCES && owner_override_modes())
        result = read_drafts(&session, &comparison, &err);
    /* A reader may take any time, and must not hold up an apply. */
    close_fd(&session.lock);
    if (result < 0)
        return command_fail(&err);

    printer_fn *print = stat ? summary_print_stat : names ? summary_print_names : patch_print;
    struct output out = open_output(json);
    result = json ? summary_print_json(&out, review, &err) : print_each(&out, review, print, &err);
    fflush(out.file);
    if (out.file != stdout && pclose(out.file) == 127 << 8 && result == 0)
        result = error_set(&err, ENOENT, "cannot start the pager; check $PAGER");
    if (result < 0)
        return command_fail(&err);
    if (print == patch_print && !json)
        patch_report_omissions(review);
    draft_session_report_left_out(&session);
    draft_session_report_conflicts(&session);
    return 0;
}
