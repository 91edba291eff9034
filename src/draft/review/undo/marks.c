#include "draft/review/undo/internal.h"

static int compare_items(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The key is the three parts of an item. */
static int compare_key(const void *key, const void *found)
{
    const char *const *parts = key, *item = *(const char *const *)found;
    for (size_t i = 0; i < 2; i++) {
        size_t length = strlen(parts[i]);
        int order = strncmp(parts[i], item, length) ?: '/' - (unsigned char)item[length];
        if (order)
            return order;
        item += length + 1;
    }
    return parts[2] ? strcmp(parts[2], item) : 0;
}

int marks_sort(struct marks *marks, const struct buffer *list)
{
    size_t count = 0;
    EACH_STRING (item, list)
        count++;
    *marks = (struct marks){calloc(count + 1, sizeof *marks->sorted)};
    if (!marks->sorted || list->failed)
        return -ENOMEM;
    EACH_STRING (item, list)
        marks->sorted[marks->count++] = item;
    qsort(marks->sorted, count, sizeof *marks->sorted, compare_items);
    return 0;
}

bool marks_have(const struct marks *marks, const char *mark, const char *layer, const char *path)
{
    const char *key[] = {mark, layer, path};
    return bsearch(key, marks->sorted, marks->count, sizeof *marks->sorted, compare_key);
}

void marks_free(struct marks *marks)
{
    free(steal_pointer(&marks->sorted));
}
