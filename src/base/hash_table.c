#include "base/hash_table.h"

#include <stdlib.h>

enum {
    LEAST_BUCKETS = 64
};

static struct hash_item **bucket(struct hash_table *table, uint64_t hash)
{
    return table->buckets ? &table->buckets[hash & table->mask] : &table->only_bucket;
}

static void insert(struct hash_table *table, struct hash_item *item)
{
    struct hash_item **head = bucket(table, table->hash(item));
    item->next = *head;
    *head = item;
    table->count++;
}

struct hash_item *hash_table_take_all(struct hash_table *table)
{
    struct hash_item *all = NULL;
    for (size_t i = 0; i <= table->mask; i++) {
        for (struct hash_item *item = *bucket(table, i), *next; item; item = next) {
            next = item->next;
            item->next = all;
            all = item;
        }
    }
    free(table->buckets);
    *table = (struct hash_table){.hash = table->hash};
    return all;
}

/* Without memory the table keeps its size, and only gets slower. */
static void resize(struct hash_table *table, size_t size)
{
    struct hash_item **buckets = calloc(size, sizeof(struct hash_item *));
    if (!buckets)
        return;
    struct hash_item *all = hash_table_take_all(table);
    table->buckets = buckets;
    table->mask = size - 1;
    for (struct hash_item *next; all; all = next) {
        next = all->next;
        insert(table, all);
    }
}

void hash_table_add(struct hash_table *table, struct hash_item *item)
{
    if (table->count > table->mask)
        resize(table, table->buckets ? (table->mask + 1) * 4 : LEAST_BUCKETS);
    insert(table, item);
}

void hash_table_remove(struct hash_table *table, struct hash_item *item)
{
    struct hash_item **at = bucket(table, table->hash(item));
    while (*at != item)
        at = &(*at)->next;
    *at = item->next;
    table->count--;
    if (table->mask >= LEAST_BUCKETS && table->count < table->mask / 16)
        resize(table, (table->mask + 1) / 4);
}

struct hash_item *hash_table_first(struct hash_table *table, uint64_t hash)
{
    return *bucket(table, hash);
}

struct hash_item *hash_table_next(struct hash_table *table, const struct hash_item *item)
{
    if (item && item->next)
        return item->next;
    for (size_t i = item ? (table->hash(item) & table->mask) + 1 : 0; i <= table->mask; i++)
        if (*bucket(table, i))
            return *bucket(table, i);
    return NULL;
}
