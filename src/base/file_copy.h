/* Copying a file's content. The caller keeps both descriptors. Failure is a negative errno. */
#pragma once

#include "base/cleanup.h"

/*
 * Fills the empty regular file `to` with all of the regular file `from`, inside the kernel: by
 * reflink where that works, else keeping holes. It leaves both offsets anywhere.
 */
must_check int file_copy(int from, int to);
/* Whether that would make a reflink, for a copy in the directory `dir`. False if it cannot tell. */
bool file_can_reflink(int from, int dir);

/* Sees each chunk before it is written. A negative result ends the copy, which returns it. */
typedef int file_chunk_fn(void *context, const void *data, size_t length);
/*
 * For pipes, and for bytes that must be counted or hashed on their way: copies from the current
 * offset to the end of `from`, but at most `limit` bytes. `each` may be NULL. Returns the count.
 */
must_check int64_t file_copy_stream(int from, int to, uint64_t limit, file_chunk_fn *each,
                                    void *context);
