/*
 * uthash as sbxfs uses it: with a keyed hash, and without exiting when memory runs out.
 * After HASH_ADD, `item->hh.tbl == NULL` means that the item could not be added.
 */
#pragma once

#include "base/hash.h"

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, value) ((value) = (unsigned)hash_keyed(0, key, length))

#include <uthash.h>

/* Empties the table, and goes through the items that it had, so that each can be freed. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `item` */
#define HASH_DRAIN(item, head)                                                                     \
    for (__typeof__(head) item, next_ = HASH_TAKE(head);                                           \
         ((item) = next_) && (next_ = (item)->hh.next, true);)
/* NOLINTEND(bugprone-macro-parentheses) */
#define HASH_TAKE(head)                                                                            \
    ({                                                                                             \
        __typeof__(head) first_ = (head);                                                          \
        HASH_CLEAR(hh, head);                                                                      \
        first_;                                                                                    \
    })
