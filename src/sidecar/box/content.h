/*
 * The bytes of artifacts, stored once however many runs hold them. A run store holds content as a
 * hard link named by its SHA-256, and artifacts/content/ has one more link to find it by. The link
 * count is thus the reference count: no crash can make it wrong, and collecting needs no lock.
 */
#pragma once

#include "sidecar/box/run_store.h"

struct snapshot {
    char file[24]; /* in the run store's folder for work in progress */
    uint64_t size;
    struct sha256_digest sha256;
};

/*
 * Copies at most `size` bytes of `from` to a new file in `partial`, told from others by `index`.
 * The digest is that of the bytes copied, whatever happens to `from` meanwhile.
 */
must_check int content_snapshot(int partial, size_t index, int from, uint64_t size,
                                struct snapshot *snapshot, struct error *err);
/* Puts a snapshot in the run store. It lasts from the next run_store_save(). */
must_check int content_keep(struct run_store *store, int partial, const struct snapshot *snapshot);
/* Whether `fd` holds just the bytes of that content. */
bool content_equals(const struct run_store *store, const struct sha256_digest *sha256, int fd);

/* Removes a run's store, with the content that no other run holds. */
must_check int content_release(const char *workspace, uint64_t run_id);
/* Removes all content that no run holds, which a crash may have left. */
void content_collect(const char *workspace);
