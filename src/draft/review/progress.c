#include "draft/review/progress.h"

#include "base/clock.h"

enum {
    FIRST_MS = 500,
    NEXT_MS = 100,
};

static review_progress_fn *shower;
static int64_t due;

void review_progress_start(review_progress_fn *show)
{
    shower = show;
    due = clock_monotonic_ms() + FIRST_MS;
}

void review_progress_end(void)
{
    if (shower)
        shower(NULL, 0, 0);
}

void review_progress(const char *what, size_t done, size_t total)
{
    if (done + 1 == total) {
        review_progress_end();
    } else if (shower && clock_monotonic_ms() >= due) {
        shower(what, done, total);
        due = clock_monotonic_ms() + NEXT_MS;
    }
}
