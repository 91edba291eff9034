#include "policy/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FIRST_BLOCK = 2048,
    LARGEST_BLOCK = 256 << 10,
};

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(uint64_t) char data[];
};

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    if (size && count > SIZE_MAX / 4 / size) {
        arena->failed = true;
        return NULL;
    }
    size_t bytes = roundup(count * size, alignof(uint64_t));
    struct arena_block *block = arena->blocks;
    if (!block || block->size - block->used < bytes) {
        size_t room = block ? MIN(block->size * 2, LARGEST_BLOCK) : FIRST_BLOCK;
        room = MAX(room, bytes);
        block = calloc(1, sizeof *block + room);
        if (!block) {
            arena->failed = true;
            return NULL;
        }
        block->next = arena->blocks;
        block->size = room;
        arena->blocks = block;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

char *arena_copy(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_array(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    arena->failed |= !text;
    return text ? arena_copy(arena, text, strlen(text)) : NULL;
}

char *arena_take(struct arena *arena, char *text)
{
    char *copy = arena_text(arena, text);
    free(text);
    return copy;
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
