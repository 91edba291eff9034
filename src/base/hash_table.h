/*
 * A hash table of one pointer per bucket and one per item, which shrinks as it empties. The inode
 * tables use it in place of uthash, whose 56 bytes per item are a fifth of a node's budget.
 * `= {.hash = f}` is an empty table. The caller locks.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct chain_link {
    struct chain_link *next;
};

struct chain_table {
    uint64_t (*hash)(const struct chain_link *item);
    struct chain_link **buckets;
    struct chain_link *only_bucket; /* until the first allocation, so that adding cannot fail */
    size_t mask;
    size_t count;
};

void chain_add(struct chain_table *table, struct chain_link *item);
void chain_remove(struct chain_table *table, struct chain_link *item);
/* The first item that may have this hash; follow `next` for the others. */
struct chain_link *chain_first(struct chain_table *table, uint64_t hash);
/* The item after `item` (NULL: the first) in the whole table, which must not change meanwhile. */
struct chain_link *chain_next(struct chain_table *table, const struct chain_link *item);
/* Empties the table, and returns its items linked by `next`. */
struct chain_link *chain_take_all(struct chain_table *table);
