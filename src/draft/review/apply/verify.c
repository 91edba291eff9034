/*
 * The last look before an `apply` changes the source and drops the draft's files. It reads what was
 * staged back from the disk and holds it against what the session sees, so that neither a fault in
 * the steps before nor a write by someone else can leave the draft's content nowhere.
 */
#include "draft/content.h"
#include "draft/review/apply/steps.h"

/* `after` is what will be at the path. Only a merge with the host's changes may differ. */
static int holds_draft(const struct change *change, const struct side *after)
{
    const struct side *expected = change->is_merged ? &change->result : &change->draft;
    return side_same_content(expected, after);
}

static int verify_staged(const struct site *site, const struct change *change)
{
    autofree char *anchor = strndup(change->path, site->step->anchor);
    autofree char *path = anchor ? content_join(anchor, site->new.text) : NULL;
    struct side staged;
    int result = path ? side_of_host(&staged, &change->overlay->roots, path) : -ENOMEM;
    return result ?: holds_draft(change, &staged);
}

/* A file that is dropped without a step must be unwanted, no change, or on the host already. */
static int verify_dropped(const struct change *change)
{
    int real = change->fate == FATE_CHOSEN && !change->is_dropped ? change_is_real(change) : 0;
    return real > 0 ? holds_draft(change, &change->host) : real < 0 ? real : 1;
}

int steps_verify(const struct journal *journal, const struct review *review, struct error *err)
{
    SITE(site);
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (!review->is_resolved || !side_is_blob(&change->draft))
                continue;
            int result = change->acts ? site_enter(&site, journal, change->step)
                                            ?: verify_staged(&site, change)
                                      : verify_dropped(change);
            if (result < 0)
                return change_fail(change, result, "verify", err);
            if (result == 0)
                return error_set(err, EIO,
                                 "what would be written to %s/%s is not what the draft has; "
                                 "nothing was applied",
                                 overlay->manifest.host_dir, change->path);
        }
    }
    return 0;
}
