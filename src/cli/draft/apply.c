/* sbxfs apply and sbxfs discard. */
#include "draft/review/apply/apply.h"

#include "cli/draft/actions.h"
#include "cli/draft/commands.h"
#include "draft/review/digest.h"
#include "draft/review/show/entry.h"

/* Lines can be counted only while the source has its old content. */
static int list_items(struct draft_session *session, struct error *err)
{
    json_array_clear(session->context);
    return summary_list_json(&session->review, session->context, err);
}

/* `counts` is NULL after a conflict. */
static json_t *describe(const struct draft_session *session, bool is_dry_run,
                        const struct apply_counts *counts)
{
    return json_pack("{ss sb sI so? sO}", "session", session->review.session, "dry_run", is_dry_run,
                     "applied", (json_int_t)(counts ? counts->taken : 0), "left",
                     counts ? json_integer((json_int_t)counts->left) : NULL, "items",
                     session->context);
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

int action_finish(int result, const json_t *object, const struct error *err)
{
    if (object)
        output_print_json(stdout, object);
    return result < 0 ? command_fail(err) : 0;
}

static int apply_files(struct draft_session *session, const struct apply_options *options,
                       json_t **object, struct error *err)
{
    bool is_dry_run = options->is_dry_run;
    autojson json_t *items = json_array();
    struct apply_counts counts = {0};
    session->review.with_markers = options->with_markers;
    session->after_read = object ? list_items : NULL;
    session->context = items;
    int result = is_dry_run ? apply_dry_run(session, &counts, err)
                            : apply_or_discard(session, false, &counts, err);
    if (result == 0 && is_dry_run && !object)
        result = print_names(&session->review, err);
    if (object && (result == 0 || result == -ECANCELED))
        *object = describe(session, is_dry_run, result == 0 ? &counts : NULL);
    if (result < 0)
        return result;
    draft_session_report_left_out(session);
    draft_session_report_markers(session);
    if (!object)
        print_counts(is_dry_run, &counts);
    return 0;
}

int apply_action(const char *policy, char *const *operands, const struct apply_options *options,
                 json_t **object, struct error *err)
{
    DRAFT_SESSION(session);
    int result = draft_session_open(&session, policy, operands, !options->is_dry_run, err)
                     ?: digest_check(&session, options->digest, options->branch, err);
    return result
               ?: (options->branch ? apply_commits : apply_files)(&session, options, object, err);
}

int apply_main(const struct arguments *args)
{
    const struct apply_options options = {
        arguments_get(args, "branch"),  arguments_get(args, "from"),
        arguments_get(args, "digest"),  arguments_get(args, "dry-run"),
        arguments_get(args, "markers"),
    };
    autojson json_t *object = NULL;
    struct error err;
    int result = apply_action(arguments_get(args, "policy"), args->operands, &options,
                              arguments_get(args, "json") ? &object : NULL, &err);
    return action_finish(result, object, &err);
}

int discard_action(const char *policy, char *const *operands, const char *digest, json_t **object,
                   struct error *err)
{
    DRAFT_SESSION(session);
    struct apply_counts counts = {0};
    int result = draft_session_open(&session, policy, operands, true, err)
                     ?: digest_check(&session, digest, false, err);
    if (result < 0 || (result = apply_or_discard(&session, true, &counts, err)) < 0)
        return result;
    if (object)
        *object = json_pack("{ss so? sI}", "session", session.review.session, "discarded",
                            *session.paths ? json_integer((json_int_t)counts.taken) : NULL, "left",
                            (json_int_t)counts.left);
    else if (*session.paths)
        printf("discarded %zu change%s\n", counts.taken, plural(counts.taken));
    else
        printf("discarded the draft of session %s\n", session.review.session);
    return 0;
}

int discard_main(const struct arguments *args)
{
    autojson json_t *object = NULL;
    struct error err;
    int result =
        discard_action(arguments_get(args, "policy"), args->operands, arguments_get(args, "digest"),
                       arguments_get(args, "json") ? &object : NULL, &err);
    return action_finish(result, object, &err);
}
