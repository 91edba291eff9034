/* Memory that lasts as long as sbxfs-replay, which has nothing to undo if that runs out. */
#include "base/text.h"
#include "git/replay/internal.h"

static void need(bool has_memory)
{
    if (has_memory)
        return;
    report("out of memory");
    exit(1);
}

void *replay_own(struct replay *replay, void *pointer)
{
    buffer_append(&replay->owned, &pointer, sizeof pointer);
    need(pointer && !replay->owned.failed);
    return pointer;
}

char *replay_format(struct replay *replay, const char *format, ...)
{
    return replay_own(replay, text_format_rest(format));
}

struct table *table_new(struct replay *replay)
{
    struct table *table = replay_own(replay, calloc(1, sizeof *table));
    buffer_append(&replay->tables, &table, sizeof(struct table *));
    need(!replay->tables.failed);
    return table;
}

struct item *table_find(const struct table *table, const char *name)
{
    struct item *item;
    HASH_FIND_STR(table->items, name, item);
    return item;
}

struct item *table_obtain(struct replay *replay, struct table *table, const char *name)
{
    struct item *item = table_find(table, name);
    if (item)
        return item;
    item = replay_own(replay, calloc(1, sizeof *item));
    item->name = name;
    HASH_ADD_KEYPTR(hh, table->items, name, strlen(name), item);
    need(item->hh.tbl);
    return item;
}

void replay_free(struct replay *replay)
{
    for (size_t at = 0; at < replay->tables.length; at += sizeof(struct table *))
        HASH_CLEAR(hh, (*(struct table **)(replay->tables.data + at))->items);
    for (size_t at = 0; at < replay->owned.length; at += sizeof(void *))
        free(*(void **)(replay->owned.data + at));
    struct buffer *buffers[] = {&replay->answer, &replay->owned, &replay->tables,
                                &replay->new_commits, &replay->new_blobs};
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffer_free(buffers[i]);
}
