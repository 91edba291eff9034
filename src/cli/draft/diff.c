#include <signal.h>
#include <string.h>

#include "base/json_bytes.h"
#include "base/path.h"
#include "cli/box/progress.h"
#include "cli/draft/actions.h"
#include "cli/draft/checkpoints.h"
#include "cli/draft/commands.h"
#include "draft/checkpoint/session.h"
#include "draft/owner.h"
#include "draft/review/draft_session.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"
#include "ipc/review_program.h"
#include "store/reserve.h"

enum {
    READINGS_MAX = 3, /* of a draft whose files change meanwhile */
    PATCH_MIB = 16,
};

typedef int printer_fn(const struct output *out, const struct overlay *overlay, struct error *err);

static struct output open_output(void)
{
    struct output out = {stdout, isatty(STDOUT_FILENO)};
    const char *term = getenv("TERM"), *pager = getenv("PAGER"), *plain = getenv("NO_COLOR");
    if (!out.terminal || !term || strcmp(term, "dumb") == 0)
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
        const struct manifest *manifest = &overlay->manifest;
        output_quote(&heading, "",
                     requester.is_confined ? manifest->mount_path : manifest->host_dir, false);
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

static int open_drafts(const char *policy, char *const *operands,
                       const struct diff_options *options, struct draft_session *session,
                       struct comparison *comparison, struct error *err)
{
    int result = draft_session_open(session, policy, operands, false, err)
                     ?: view(session, options->checkpoint, &comparison->views[0], err);
    if (result < 0 || !options->against)
        return result;
    if (!(comparison->against = strdup(options->against)))
        return error_set(err, ENOMEM, "out of memory");
    const char *checkpoint = checkpoint_split(comparison->against);
    return draft_session_open_beside(&comparison->older, session, comparison->against, err)
               ?: view(&comparison->older, checkpoint, &comparison->views[1], err);
}

static int read_once(struct draft_session *session, struct comparison *comparison,
                     struct error *err)
{
    session->review.is_only_shown = comparison->older.review.is_only_shown = true;
    return comparison->against
               ? review_against(&session->review, &comparison->older.review, session->paths, err)
               : draft_session_read(session, false, err);
}

static int read_drafts(struct draft_session *session, struct comparison *comparison,
                       struct error *err)
{
    int result = read_once(session, comparison, err);
    if ((result ?: check_readable(&session->review, NULL)) == -EACCES && owner_override_modes())
        result = read_once(session, comparison, err);
    return result;
}

static int add_patch(const struct review *review, json_t *object, struct error *err)
{
    /* One byte shows that the limit was passed, and the stream ends with a NUL. */
    size_t limit = (size_t)PATCH_MIB << 20;
    autofree char *patch = malloc(limit + 2);
    FILE *file = patch ? fmemopen(patch, limit + 2, "w") : NULL;
    if (!file)
        return error_system(err, ENOMEM, "cannot make the patch");
    int result = print_each(&(struct output){file}, review, patch_print, err);
    size_t length = fflush(file) != 0 || ferror(file) ? SIZE_MAX : (size_t)ftell(file);
    fclose(file);
    if (result < 0)
        return result;
    if (length > limit)
        return error_code(
            err, "limit_exceeded",
            "the patch has more than %d MiB; narrow \"paths\", or leave \"patch\" out", PATCH_MIB);
    result = json_set_bytes(object, "patch", patch, length);
    return result < 0 ? error_system(err, result, "cannot make the patch") : 0;
}

static int describe(struct draft_session *session, struct comparison *comparison, bool with_patch,
                    json_t **object, struct error *err)
{
    const struct review *review = &session->review;
    int result = read_drafts(session, comparison, err);
    if (result < 0)
        return result;
    autojson json_t *top = json_pack("{ss s[] ss?}", "session", review->session, "items", "digest",
                                     session->digest ? session->digest->hex : NULL);
    if (!top)
        return error_system(err, ENOMEM, "cannot list the changes");
    result = summary_list_json(review, json_object_get(top, "items"), err);
    if (result == 0 && with_patch)
        result = add_patch(review, top, err);
    if (result == 0)
        *object = json_incref(top);
    return result;
}

static int describe_with_digest(struct draft_session *session, struct comparison *comparison,
                                bool with_patch, json_t **object, struct error *err)
{
    struct sha256_digest digest;
    session->digest = comparison->against ? NULL : &digest;
    int result = -ESTALE;
    for (int i = 0; i < READINGS_MAX && result == -ESTALE; i++)
        result = describe(session, comparison, with_patch, object, err);
    session->digest = NULL;
    if (result == -ESTALE)
        result = requester_refuse(err, EBUSY, "draft_busy",
                                  "session %s keeps changing the files of its draft",
                                  session->review.session);
    if (result == 0 || requester_is_request() || comparison->against)
        return result;
    /* The command's list of changes is of use without a digest too. */
    struct error cause = *err;
    if ((result = describe(session, comparison, with_patch, object, err)) == 0)
        report("there is no digest: %s", cause.message);
    return result;
}

static int show(struct draft_session *session, struct comparison *comparison, printer_fn *print,
                struct error *err)
{
    int result = read_drafts(session, comparison, err);
    /* A reader may take any time, and must not hold up an apply. */
    close_fd(&session->lock);
    if (result < 0)
        return result;
    struct output out = open_output();
    result = print_each(&out, &session->review, print, err);
    fflush(out.file);
    if (out.file != stdout && pclose(out.file) == 127 << 8 && result == 0)
        result = error_set(err, ENOENT, "cannot start the pager; check $PAGER");
    return result;
}

int diff_action(const char *policy, char *const *operands, const struct diff_options *options,
                json_t **object, struct error *err)
{
    DRAFT_SESSION(session);
    AUTO(comparison_close) struct comparison comparison = {.older.lock = -1};
    int result = open_drafts(policy, operands, options, &session, &comparison, err);
    if (result < 0)
        return result;
    printer_fn *print = options->with_patch  ? patch_print
                        : options->with_stat ? summary_print_stat
                                             : summary_print_names;
    result = object ? describe_with_digest(&session, &comparison, options->with_patch, object, err)
                    : show(&session, &comparison, print, err);
    close_fd(&session.lock);
    if (result < 0)
        return result;
    if (options->with_patch)
        patch_report_omissions(&session.review);
    draft_session_report_left_out(&session);
    draft_session_report_conflicts(&session);
    return 0;
}

void diff_make_room(const struct workspace *workspace)
{
    autoloan struct reserve_loan loan = reserve_borrow(workspace->root);
    autofree char *path = path_join(workspace->dir, DRAFT_LOCK);
    if (path)
        mknod(path, S_IFREG | 0600, 0);
}

int diff_main(const struct arguments *args)
{
    bool stat = arguments_get(args, "stat"), names = arguments_get(args, "name-status");
    bool json = arguments_get(args, "json");
    if (stat + names + json > 1)
        return command_usage_error(args, "give only one of --stat, --name-status and --json");
    const struct diff_options options = {checkpoint_split(args->operands[0]),
                                         arguments_get(args, "against"), !stat && !names && !json,
                                         stat};
    autojson json_t *object = NULL;
    struct error err;
    int result = diff_action(arguments_get(args, "policy"), args->operands, &options,
                             json ? &object : NULL, &err);
    return action_finish(result, object, &err);
}
