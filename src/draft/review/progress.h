/* How far the long loops of a review or a transaction have come. For a process with one thread. */
#pragma once

#include <stddef.h>

/* `what` is NULL once a loop has ended. */
typedef void review_progress_fn(const char *what, size_t done, size_t total);

/* `show` is called a few times a second, from half a second after this call. */
void review_progress_start(review_progress_fn *show);
/* Before each round of a loop. `what` is such as "comparing". */
void review_progress(const char *what, size_t done, size_t total);
/* Before a message about a loop that has stopped early. */
void review_progress_end(void);
