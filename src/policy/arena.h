/* Memory that is released all at once; `= {0}` is empty. A failed allocation sets `failed`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    bool failed;
};

/* Zeroed room for `count` items, or NULL. */
void *arena_array(struct arena *arena, size_t count, size_t size);
/* A NUL-terminated copy, or NULL. */
char *arena_copy(struct arena *arena, const char *text, size_t length);
/* A copy of `text`. NULL gives NULL and sets `failed`, so that another failure passes through. */
char *arena_text(struct arena *arena, const char *text);
/* The same, and frees `text`. */
char *arena_take(struct arena *arena, char *text);
void arena_free(struct arena *arena);
