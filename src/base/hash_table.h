/*
 * A hash table of one pointer per bucket and one per item, which shrinks as it empties. The inode
 * tables use it in place of uthash, whose 56 bytes per item are a fifth of a node's budget.
 * `= {.hash = f}` is an empty table. The caller locks.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_item {
    struct hash_item *next;
};

struct hash_table {
    uint64_t (*hash)(const struct hash_item *item);
    struct hash_item **buckets;
    struct hash_item *only_bucket; /* until the first allocation, so that adding cannot fail */
    size_t mask;
    size_t count;
};

void hash_table_add(struct hash_table *table, struct hash_item *item);
void hash_table_remove(struct hash_table *table, struct hash_item *item);
/* The first item that may have this hash; follow `next` for the others. */
struct hash_item *hash_table_first(struct hash_table *table, uint64_t hash);
/* The item after `item` (NULL: the first) in the whole table, which must not change meanwhile. */
struct hash_item *hash_table_next(struct hash_table *table, const struct hash_item *item);
/* Empties the table, and returns its items linked by `next`. */
struct hash_item *hash_table_take_all(struct hash_table *table);
