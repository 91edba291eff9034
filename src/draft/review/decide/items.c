#include "draft/review/decide/items.h"

#include <sys/param.h>

#include "base/path.h"

static uint64_t add_to_digest(uint64_t digest, const char *text)
{
    return hash_keyed(digest, text ? text : "", text ? strlen(text) : 0);
}

static uint64_t digest_facts(const struct item *item)
{
    const struct change *change = item->change;
    const struct side *owner = hazard_gives_away(change) ? &change->draft : &(struct side){0};
    uint64_t numbers[] = {item->entry.old->mode, item->new_mode, owner->uid, owner->gid};
    uint64_t digest = hash_keyed(0, numbers, sizeof numbers);
    const char *texts[] = {change->overlay->manifest.host_dir, item->entry.old_path,
                           change->conflict, item->hazard};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        digest = add_to_digest(digest, texts[i]);
    return digest;
}

/* The key is secret, so a session cannot make two contents with one digest. */
static int read_texts(const struct item *item, struct texts *texts, uint64_t *digest)
{
    *digest = digest_facts(item);
    for (size_t i = 0; i < TEXT_VERSIONS; i++) {
        const struct side *side = item->sides[i];
        struct buffer *text = &texts->of[i];
        buffer_puts(text, "");
        if (!side_is_blob(side))
            continue;
        if (side->size > ITEM_SIZE_MAX && side->where != SIDE_MEMORY) {
            uint64_t stamp[] = {side->ino, side->size, side->mtime_ns, side->ctime_ns};
            *digest = hash_keyed(*digest, stamp, sizeof stamp);
            continue;
        }
        int result = 0;
        if (i > 0 && side == item->sides[i - 1])
            buffer_append(text, text[-1].data, text[-1].length);
        else
            result = side_read(side, text);
        if (result < 0 || text->failed)
            return result == -EFBIG ? -ESTALE : result ?: -ENOMEM;
        *digest = hash_keyed(*digest, text->data, text->length);
    }
    return 0;
}

int item_read(const struct item *item, struct texts *texts)
{
    uint64_t digest;
    int result = read_texts(item, texts, &digest);
    return result == -ENOENT || (result == 0 && digest != item->digest) ? -ESTALE : result;
}

static enum item_content content_of(const struct item *item, const struct texts *texts)
{
    enum item_content content = CONTENT_TEXT;
    for (size_t i = 0; i < TEXT_VERSIONS; i++) {
        const struct buffer *text = &texts->of[i];
        if (side_is_blob(item->sides[i]) && item->sides[i]->size > ITEM_SIZE_MAX)
            return CONTENT_TOO_LARGE;
        if (text->length && memchr(text->data, '\0', text->length))
            content = CONTENT_BINARY;
    }
    return content;
}

static void add_hunk(struct item *item, enum hunk_kind kind)
{
    buffer_append(&item->hunks, &(struct hunk){kind}, sizeof(struct hunk));
}

static int compare(struct item *item, const struct side *base, const struct side *draft,
                   struct texts *texts)
{
    const struct side *host = item->entry.old;
    item->sides[TEXT_BASE] = base;
    item->sides[TEXT_HOST] = host;
    item->sides[TEXT_DRAFT] = draft;
    texts_free(texts);
    buffer_truncate(&item->hunks, 0);
    int result = read_texts(item, texts, &item->digest);
    if (result < 0)
        return result;
    item->content = content_of(item, texts);
    if (item->entry.is_rename)
        add_hunk(item, HUNK_NAME);
    if (side_same_type(host, draft) && host->mode != item->new_mode)
        add_hunk(item, HUNK_MODE);
    return item->content == CONTENT_TEXT ? hunks_find(texts, &item->hunks) : 0;
}

static bool has_conflict_hunk(const struct item *item)
{
    EACH_HUNK (hunk, &item->hunks) {
        if (hunk->kind == HUNK_CONFLICT)
            return true;
    }
    return false;
}

/* 1 if the hunks of all three versions say what `apply` would do or refuse; else 0. */
static int compare_with_base(struct item *item)
{
    const struct change *change = item->change;
    const struct side *base = &item->old->base, *host = item->entry.old;
    if ((!change->is_merged && !change->conflict) || base->where == SIDE_LOST ||
        !S_ISREG(base->mode) || !S_ISREG(host->mode) || !S_ISREG(change->draft.mode))
        return 0;
    TEXTS(texts);
    item->new_mode = merge_modes(base->mode, host->mode, change->draft.mode);
    int result = compare(item, base, &change->draft, &texts);
    if (result < 0 || item->content != CONTENT_TEXT)
        return result;
    if (change->conflict)
        return item->hunks.length > 0;
    autobuffer struct buffer shown = {0}, merged = {0};
    hunks_put_host(&texts, &item->hunks, true, &shown);
    if ((result = shown.failed ? -ENOMEM : side_read(&change->result, &merged)) < 0)
        return result;
    return !has_conflict_hunk(item) && shown.length == merged.length &&
           memcmp(shown.data, merged.data, merged.length) == 0;
}

/* The next base has the hunks that are kept, and must fit into a record. */
static bool can_divide(const struct item *item)
{
    if (item->content != CONTENT_TEXT || !S_ISREG(item->entry.old->mode) ||
        !S_ISREG(item->new_mode))
        return false;
    uint64_t size = MAX(item->sides[TEXT_BASE]->size, item->sides[TEXT_HOST]->size);
    EACH_HUNK (hunk, &item->hunks) {
        for (size_t i = 0; i < TEXT_VERSIONS; i++)
            size += hunk->in[i].end - hunk->in[i].start + 1;
    }
    return size <= FORMAT_CONTENT_MAX;
}

static int make_item(struct item *item, struct change *change)
{
    struct change *old = change->from ?: change->guessed_from ?: change;
    /* What the host has put in the place of a renamed file is none of the session's business. */
    if (change->from && !side_same_type(&old->base, &old->host))
        old = change;
    const struct side *new = change->conflict ? &change->draft : &change->result;
    *item = (struct item){.change = change,
                          .old = old,
                          .entry = {change, &old->host, new, old->path, old != change},
                          .hazard = hazard_of(change, new),
                          .first = item,
                          .last = item};
    change->item = item;
    /* The host may have files in such a directory that are not shown. */
    item->can_keep = !change->conflict || (!side_is_dir(&change->host) && !side_is_dir(new));
    int has_base = compare_with_base(item);
    if (has_base < 0)
        return has_base;
    if (!has_base) {
        TEXTS(texts);
        item->new_mode = new->mode;
        int result = compare(item, &old->host, new, &texts);
        if (result < 0)
            return result;
    }
    item->is_divisible = (has_base || !change->conflict) && can_divide(item);
    if (!item->hunks.length)
        add_hunk(item, HUNK_FILE);
    EACH_HUNK (hunk, &item->hunks) {
        item->added += hunk->in[TEXT_DRAFT].lines;
        item->removed += hunk->in[TEXT_HOST].lines;
    }
    return item->hunks.failed ? -ENOMEM : 0;
}

/* What is in a directory depends on whether it comes or goes. A change of its mode is apart. */
static void make_groups(struct items *items)
{
    const struct item *end = items->all + items->count;
    for (struct item *first = items->all, *last; first < end; first = last + 1) {
        const struct change *dir = first->change;
        bool leads = side_is_dir(&dir->host) != side_is_dir(first->entry.new) || !first->can_keep;
        bool can_keep = first->can_keep;
        for (last = first; leads && last + 1 < end && last[1].change->overlay == dir->overlay &&
                           path_below(last[1].change->path, dir->path);)
            can_keep &= (++last)->can_keep;
        for (struct item *item = first; last > first && item <= last; item++) {
            item->first = first;
            item->last = last;
            item->can_keep = can_keep;
            item->is_divisible = false;
        }
    }
}

int items_list(struct items *items, struct review *review, struct error *err)
{
    size_t count = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay)
            count += entry_is_shown(change);
    }
    *items = (struct items){review, calloc(count + 1, sizeof(struct item))};
    if (!items->all)
        return error_system(err, ENOMEM, "cannot list the changes");
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            int result =
                entry_is_shown(change) ? make_item(&items->all[items->count++], change) : 0;
            if (result < 0)
                return change_fail(change, result, "compare", err);
        }
    }
    make_groups(items);
    return 0;
}

void items_free(struct items *items)
{
    EACH_ITEM (item, items)
        buffer_free(&item->hunks);
    free(items->all);
    *items = (struct items){0};
}

static const struct item *find_item(const struct items *items, const struct change *change)
{
    EACH_OVERLAY (overlay, items->review) {
        const struct change *found = strcmp(overlay->name, change->overlay->name) == 0
                                         ? overlay_find(overlay, change->path)
                                         : NULL;
        if (found)
            return found->item;
    }
    return NULL;
}

static bool is_same(const struct item *item, const struct item *old)
{
    return old && old->digest == item->digest && old->hunks.length == item->hunks.length &&
           old->last - old->first == item->last - item->first &&
           old - old->first == item - item->first && old->can_keep == item->can_keep;
}

static bool is_decided(const struct item *item)
{
    return item_decisions(item) != DECIDED(DECISION_NONE);
}

size_t items_carry_over(struct items *items, const struct items *earlier)
{
    size_t lost = 0;
    EACH_ITEM (old, earlier)
        lost += is_decided(old);
    bool holds = true;
    EACH_ITEM (item, items) {
        for (struct item *each = item; item == item->first && each <= item->last; each++)
            holds = (holds || each == item) && is_same(each, find_item(earlier, each->change));
        const struct item *old = find_item(earlier, item->change);
        item->is_changed = !holds || old->is_changed;
        if (!holds)
            continue;
        memcpy(item->hunks.data, old->hunks.data, old->hunks.length);
        item->was_opened = old->was_opened;
        lost -= is_decided(old);
    }
    return lost;
}

unsigned item_decisions(const struct item *item)
{
    unsigned decisions = 0;
    EACH_HUNK (hunk, &item->hunks)
        decisions |= DECIDED(hunk->decision);
    return decisions;
}

void item_decide(struct item *item, enum decision decision)
{
    for (struct item *each = item->first; each <= item->last; each++) {
        EACH_HUNK (hunk, &each->hunks)
            hunk->decision = decision;
    }
}

size_t item_hunk_end(const struct item *item, size_t index)
{
    while (++index < hunks_count(&item->hunks) && hunks_at(&item->hunks, index)->is_joined)
        continue;
    return index;
}

void item_decide_hunk(struct item *item, size_t index, enum decision decision)
{
    struct hunk *name = hunks_at(&item->hunks, 0);
    bool applies = DECIDED(decision) & DECIDED_TO_APPLY;
    if (!item->is_divisible || (name->kind == HUNK_NAME && index == 0 && !applies)) {
        item_decide(item, decision);
        return;
    }
    for (size_t end = item_hunk_end(item, index); index < end; index++)
        hunks_at(&item->hunks, index)->decision = decision;
    if (name->kind == HUNK_NAME && applies)
        name->decision = DECISION_KEEP;
    else if (name->kind == HUNK_NAME && name->decision == DECISION_DROP)
        name->decision = decision;
}
