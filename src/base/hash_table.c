#include "base/hash_table.h"

#include <stdlib.h>

enum {
    LEAST_BUCKETS = 64
};

static struct chain_link **bucket(struct chain_table *table, uint64_t hash)
{
    return table->buckets ? &table->buckets[hash & table->mask] : &table->only_bucket;
}

static void insert(struct chain_table *table, struct chain_link *item)
{
    struct chain_link **head = bucket(table, table->hash(item));
    item->next = *head;
    *head = item;
    table->count++;
}

struct chain_link *chain_take_all(struct chain_table *table)
{
    struct chain_link *all = NULL;
    for (size_t i = 0; i <= table->mask; i++) {
        for (struct chain_link *item = *bucket(table, i), *next; item; item = next) {
            next = item->next;
            item->next = all;
            all = item;
        }
    }
    free(table->buckets);
    *table = (struct chain_table){.hash = table->hash};
    return all;
}

/* Without memory the table keeps its size, and only gets slower. */
static void resize(struct chain_table *table, size_t size)
{
    struct chain_link **buckets = calloc(size, sizeof(struct chain_link *));
    if (!buckets)
        return;
    struct chain_link *all = chain_take_all(table);
    table->buckets = buckets;
    table->mask = size - 1;
    for (struct chain_link *next; all; all = next) {
        next = all->next;
        insert(table, all);
    }
}

void chain_add(struct chain_table *table, struct chain_link *item)
{
    if (table->count > table->mask)
        resize(table, table->buckets ? (table->mask + 1) * 4 : LEAST_BUCKETS);
    insert(table, item);
}

void chain_remove(struct chain_table *table, struct chain_link *item)
{
    struct chain_link **at = bucket(table, table->hash(item));
    while (*at != item)
        at = &(*at)->next;
    *at = item->next;
    table->count--;
    if (table->mask >= LEAST_BUCKETS && table->count < table->mask / 16)
        resize(table, (table->mask + 1) / 4);
}

struct chain_link *chain_first(struct chain_table *table, uint64_t hash)
{
    return *bucket(table, hash);
}

struct chain_link *chain_next(struct chain_table *table, const struct chain_link *item)
{
    if (item && item->next)
        return item->next;
    for (size_t i = item ? (table->hash(item) & table->mask) + 1 : 0; i <= table->mask; i++)
        if (*bucket(table, i))
            return *bucket(table, i);
    return NULL;
}
