/* Merging config files by keys. A merge by lines could put a key into another section. */
#include "git/config_file.h"

enum {
    DROP_OURS = 1,
    ADD_THEIRS = 2
};

struct config_merge {
    const struct gitconfig *base, *ours, *theirs;
    unsigned char *marks; /* for each index of an entry */
    struct error *err;
};

static int mark_change(void *context, const struct gitconfig_change *change)
{
    struct config_merge *merge = context;
    if (gitconfig_agree(merge->ours, merge->theirs, change->name) ||
        gitconfig_agree(merge->base, merge->theirs, change->name))
        return 0;
    if (!gitconfig_agree(merge->ours, merge->base, change->name)) {
        autobuffer struct buffer name = {0};
        gitconfig_entry_put_name(&name, change->name);
        return error_set(merge->err, EEXIST, "both changed %s", name.data ?: "a key");
    }
    struct gitconfig_values ours = gitconfig_find(merge->ours, change->name);
    for (size_t i = change->kept; i < ours.count; i++)
        merge->marks[ours.items[i] - merge->ours->entries] |= DROP_OURS;
    for (size_t i = change->kept; i < change->after.count; i++)
        merge->marks[change->after.items[i] - merge->theirs->entries] |= ADD_THEIRS;
    return 0;
}

int gitconfig_filter(const struct gitconfig *config,
                     bool (*drops)(const void *context, const struct gitconfig_entry *),
                     const void *context, struct buffer *out)
{
    const char *at = config->text.start ?: "";
    for (size_t i = 0; i < config->count; i++) {
        struct gitconfig_span text = config->entries[i].text;
        if (!drops(context, &config->entries[i]))
            continue;
        buffer_append(out, at, (size_t)(text.start - at));
        at = text.start + text.length;
        at += *at == '\n' && text.start[-1] == '\n';
    }
    buffer_puts(out, at);
    return out->failed ? -ENOMEM : 0;
}

static bool is_dropped(const void *context, const struct gitconfig_entry *ours)
{
    const struct config_merge *merge = context;
    return merge->marks[ours - merge->ours->entries] & DROP_OURS;
}

static void put_theirs(const struct config_merge *merge, struct buffer *out)
{
    const char *header = NULL;
    for (size_t i = 0; i < merge->theirs->count; i++) {
        const struct gitconfig_entry *entry = &merge->theirs->entries[i];
        if (!(merge->marks[i] & ADD_THEIRS))
            continue;
        if (out->length && out->data[out->length - 1] != '\n')
            buffer_puts(out, "\n");
        if (entry->header.start != header)
            buffer_printf(out, "%.*s\n", (int)entry->header.length, entry->header.start);
        header = entry->header.start;
        buffer_printf(out, "%.*s\n", (int)entry->text.length, entry->text.start);
    }
}

int gitconfig_merge(const struct gitconfig *base, const struct gitconfig *ours,
                    const struct gitconfig *theirs, struct buffer *out, struct error *err)
{
    autofree unsigned char *marks = calloc(ours->count + theirs->count + 1, 1);
    if (!marks)
        return error_set(err, ENOMEM, "out of memory");
    struct config_merge merge = {base, ours, theirs, marks, err};
    int result = gitconfig_compare(base, theirs, mark_change, &merge);
    if (result < 0)
        return result;
    if (gitconfig_filter(ours, is_dropped, &merge, out) == 0)
        put_theirs(&merge, out);
    return out->failed ? error_set(err, ENOMEM, "out of memory") : 0;
}
