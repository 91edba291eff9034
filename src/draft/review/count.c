#include "draft/review/count.h"

#include "draft/owner.h"
#include "draft/review/commits/untaken.h"
#include "draft/review/draft_session.h"
#include "draft/review/show/entry.h"

static json_int_t count_changes(const struct review *review)
{
    json_int_t count = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay)
            count += entry_is_shown(change);
    }
    return count;
}

json_t *count_draft(const struct workspace *workspace, json_t *input, struct error *err)
{
    DRAFT_SESSION(session);
    draft_session_peek(&session, workspace, input);
    session.review.is_only_shown = true;
    int result = draft_session_read(&session, false, err);
    if (result == -EACCES && owner_override_modes())
        result = draft_session_read(&session, false, err);
    if (result < 0)
        return NULL;
    json_int_t changes = count_changes(&session.review);
    GITDIRS(all);
    size_t commits = 0;
    if ((gitdirs_open(&session.review, &all, err) ?: untaken_count(&all, &commits, err)) < 0)
        return json_pack("{sI sn so}", "changes", changes, "commits", "problem",
                         json_text(err->message));
    return json_pack("{sI sI}", "changes", changes, "commits", (json_int_t)commits);
}
