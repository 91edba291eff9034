/* The first steps of a review, which copy no more of a fork's deferred directories than they must.
 */
#include "draft/checkpoint/restore.h"
#include "draft/content.h"
#include "draft/review/review.h"

enum {
    PASSES_MAX = 3 /* each goes one level deeper, and asks git again */
};

/* Returns how many there were. */
static int fill_unless_ignored(const struct review *review, struct error *err)
{
    int count = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (!change->is_deferred || change->ignored)
                continue;
            autoclose int fd = side_open(&change->draft, O_PATH);
            int result = fd < 0 ? fd : deferred_fill(overlay->roots.folders.top, fd);
            if (result < 0 && !content_is_gone(result))
                return change_fail(change, result, "copy into the fork", err);
            count++;
        }
    }
    return count;
}

int review_read(struct review *review, char *const *paths, bool for_discard, struct error *err)
{
    int result = 1;
    for (int pass = 0; result > 0; pass++) {
        review_close(review);
        review->leaves_deferred = review->is_only_shown && !*paths && pass < PASSES_MAX;
        result = review_open(review, err) ?: review_scan(review, err)
            ?: review_choose(review, paths, for_discard, err) ?: fill_unless_ignored(review, err);
    }
    return result;
}
