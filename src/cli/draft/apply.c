/* sbxfs apply and sbxfs discard. */
#include "draft/review/apply/apply.h"

#include "cli/draft/commands.h"

static int change_draft(struct draft_session *session, const struct arguments *args, bool discard,
                        struct apply_counts *counts, struct error *err)
{
    return draft_session_open(session, arguments_get(args, "policy"), args->operands, true, err)
               ?: apply_or_discard(session, discard, counts, err);
}

int apply_main(const struct arguments *args)
{
    if (arguments_get(args, "branch"))
        return branch_main(args);
    DRAFT_SESSION(session);
    struct apply_counts counts = {0};
    struct error err;
    if (change_draft(&session, args, false, &counts, &err) < 0)
        return command_fail(&err);
    draft_session_report_left_out(&session);
    if (counts.taken)
        printf("applied %zu change%s", counts.taken, plural(counts.taken));
    else
        printf("nothing to apply");
    if (counts.left)
        printf("; %zu more in the draft", counts.left);
    putchar('\n');
    return 0;
}

int discard_main(const struct arguments *args)
{
    DRAFT_SESSION(session);
    struct apply_counts counts = {0};
    struct error err;
    if (change_draft(&session, args, true, &counts, &err) < 0)
        return command_fail(&err);
    if (*session.paths)
        printf("discarded %zu change%s\n", counts.taken, plural(counts.taken));
    else
        printf("discarded the draft of session %s\n", session.review.session);
    return 0;
}
