/*
 * The changes of a resolved review as a list that a person decides on. An item keeps no content,
 * only a digest of all that can be shown of it. So a decision holds for just that content, and
 * can be carried over to a later reading of the draft.
 */
#pragma once

#include "draft/review/decide/hunks.h"
#include "draft/review/show/entry.h"

enum {
    ITEM_SIZE_MAX = FORMAT_CONTENT_MAX /* a larger file is neither read nor shown */
};

enum item_content {
    CONTENT_TEXT, /* also a symlink's target, and the nothing that a directory has */
    CONTENT_BINARY,
    CONTENT_TOO_LARGE,
};

struct item {
    struct change *change;
    struct change *old; /* of the old name; the same but for a rename */
    struct entry entry; /* what keeping all of it does to the source, for a conflict too */
    const char *hazard; /* as from hazard_of() */
    const struct side *sides[TEXT_VERSIONS];
    enum item_content content;
    mode_t new_mode;
    struct buffer hunks; /* at least one */
    size_t added, removed;
    uint64_t digest;
    /* A directory that has to be decided with all that is in it makes a group of these. */
    struct item *first, *last;
    bool is_divisible; /* each hunk has its own decision */
    bool can_keep;
    bool was_opened; /* for the caller to set */
    bool is_changed; /* since an earlier list had it, or that did not have it */
};

struct items {
    struct review *review;
    struct item *all; /* in the review's order */
    size_t count;
};

#define EACH_ITEM(each, items)                                                                     \
    for (struct item * (each) = (items)->all; (each) && (each) < (items)->all + (items)->count;    \
         (each)++)

/* Everything is undecided. The list points into `review`. Free it after a failure too. */
must_check int items_list(struct items *items, struct review *review, struct error *err);
/* The review may have been closed. */
void items_free(struct items *items);
/*
 * Gives each item that is as it was the decisions that it had in `earlier`. Returns how many
 * items of that list had a decision which no longer holds.
 */
size_t items_carry_over(struct items *items, const struct items *earlier);

/* Fills the empty `texts`, to which the hunks refer. -ESTALE if they have changed. */
must_check int item_read(const struct item *item, struct texts *texts);
/* The set of its hunks' decisions. */
unsigned item_decisions(const struct item *item);
/* For all of it, and for the rest of its group. */
void item_decide(struct item *item, enum decision decision);
/*
 * For that hunk and those joined to it. No hunk of a renamed file gets further than its new name:
 * keeping one keeps the name, and to drop the name or leave it undecided does that to all.
 */
void item_decide_hunk(struct item *item, size_t index, enum decision decision);
/* The index after the last hunk that is joined to this one. */
size_t item_hunk_end(const struct item *item, size_t index);
