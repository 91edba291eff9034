/* sbxfs apply and sbxfs discard. */
#include "draft/review/apply/apply.h"

#include "cli/draft/commands.h"
#include "draft/review/show/entry.h"

/* Lines can be counted only while the source has its old content. */
static int list_items(struct draft_session *session, struct error *err)
{
    json_array_clear(session->context);
    return summary_list_json(&session->review, session->context, err);
}

/* `counts` is NULL after a conflict. */
static void print_json(const struct draft_session *session, bool is_dry_run,
                       const struct apply_counts *counts)
{
    autojson json_t *top = json_pack(
        "{ss sb sI so? sO}", "session", session->review.session, "dry_run", is_dry_run, "applied",
        (json_int_t)(counts ? counts->taken : 0), "left",
        counts ? json_integer((json_int_t)counts->left) : NULL, "items", session->context);
    output_print_json(stdout, top);
}

static void print_counts(bool is_dry_run, const struct apply_counts *counts)
{
    if (counts->taken)
        printf("%s %zu change%s", is_dry_run ? "would apply" : "applied", counts->taken,
               plural(counts->taken));
    else
        printf("nothing to apply");
    if (counts->left)
        printf("; %zu more in the draft", counts->left);
    putchar('\n');
}

static int print_names(const struct review *review, struct error *err)
{
    int result = 0;
    EACH_OVERLAY (overlay, review)
        result = result ?: summary_print_names(&(struct output){stdout}, overlay, err);
    return result;
}

int apply_main(const struct arguments *args)
{
    if (arguments_get(args, "branch"))
        return branch_main(args);
    bool is_dry_run = arguments_get(args, "dry-run"), json = arguments_get(args, "json");
    autojson json_t *items = json_array();
    DRAFT_SESSION(session);
    struct apply_counts counts = {0};
    struct error err;
    if (draft_session_open(&session, arguments_get(args, "policy"), args->operands, !is_dry_run,
                           &err) < 0)
        return command_fail(&err);
    session.review.with_markers = arguments_get(args, "markers");
    session.after_read = json ? list_items : NULL;
    session.context = items;
    int result = is_dry_run ? apply_dry_run(&session, &counts, &err)
                            : apply_or_discard(&session, false, &counts, &err);
    if (result == 0 && is_dry_run && !json)
        result = print_names(&session.review, &err);
    if (json && (result == 0 || result == -ECANCELED))
        print_json(&session, is_dry_run, result == 0 ? &counts : NULL);
    if (result < 0)
        return command_fail(&err);
    draft_session_report_left_out(&session);
    draft_session_report_markers(&session);
    if (!json)
        print_counts(is_dry_run, &counts);
    return 0;
}

int discard_main(const struct arguments *args)
{
    DRAFT_SESSION(session);
    struct apply_counts counts = {0};
    struct error err;
    if ((draft_session_open(&session, arguments_get(args, "policy"), args->operands, true, &err)
             ?: apply_or_discard(&session, true, &counts, &err)) < 0)
        return command_fail(&err);
    if (arguments_get(args, "json")) {
        autojson json_t *top =
            json_pack("{ss so? sI}", "session", session.review.session, "discarded",
                      *session.paths ? json_integer((json_int_t)counts.taken) : NULL, "left",
                      (json_int_t)counts.left);
        output_print_json(stdout, top);
    } else if (*session.paths) {
        printf("discarded %zu change%s\n", counts.taken, plural(counts.taken));
    } else {
        printf("discarded the draft of session %s\n", session.review.session);
    }
    return 0;
}
