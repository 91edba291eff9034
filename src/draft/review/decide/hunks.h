/*
 * The session's changes to one text as hunks, and the texts that come of deciding on each. A hunk
 * has a place in all three versions, so a decision can be carried out in any of them.
 */
#pragma once

#include "base/buffer.h"

enum decision {
    DECISION_NONE, /* it stays in the draft */
    DECISION_KEEP, /* it goes to the source */
    DECISION_DROP, /* it leaves the draft */
    DECISION_BOTH, /* for a conflict: the source gets the host's lines, and then the draft's */
    DECISIONS
};

/* In a set of decisions. */
#define DECIDED(decision) (1U << (decision))
#define DECIDED_TO_APPLY (DECIDED(DECISION_KEEP) | DECIDED(DECISION_BOTH))

enum text_version {
    TEXT_BASE,
    TEXT_HOST,
    TEXT_DRAFT,
    TEXT_VERSIONS
};

struct texts {
    struct buffer of[TEXT_VERSIONS];
};

void texts_free(struct texts *texts);
#define TEXTS(name) AUTO(texts_free) struct texts name = {0}

enum hunk_kind {
    HUNK_LINES,
    HUNK_CONFLICT, /* the host has changed the same or adjacent lines */
    /* These have no lines. */
    HUNK_NAME,
    HUNK_MODE,
    HUNK_FILE, /* stands for a change that has no other hunk */
};

enum {
    HUNK_CONTEXT = 3
};

struct span {
    size_t start, end;  /* in bytes */
    size_t line, lines; /* the first line of a text is 0 */
};

struct hunk {
    enum hunk_kind kind;
    enum decision decision;
    bool is_joined; /* so near to the one before that they are shown as one, until it is split */
    struct span in[TEXT_VERSIONS];
};

/* A list of hunks is a buffer of struct hunk, in the order of the text. */
#define EACH_HUNK(each, hunks)                                                                     \
    for (struct hunk * (each) = (struct hunk *)(hunks)->data;                                      \
         (hunks)->data && (char *)(each) < (hunks)->data + (hunks)->length; (each)++)

static inline size_t hunks_count(const struct buffer *hunks)
{
    return hunks->length / sizeof(struct hunk);
}

static inline struct hunk *hunks_at(const struct buffer *hunks, size_t index)
{
    return (struct hunk *)hunks->data + index;
}

/* Appends a hunk for each run of lines that the draft changes, unless the host did the same. */
must_check int hunks_find(const struct texts *texts, struct buffer *hunks);

/* Appends the host's text with the hunks that are kept or, with `all`, also the undecided ones. */
void hunks_put_host(const struct texts *texts, const struct buffer *hunks, bool all,
                    struct buffer *out);
/*
 * Fills the empty `next` with the three versions as they are once the decisions are carried out.
 * Merging those brings up the undecided hunks and no others. 0 or -ENOMEM.
 */
must_check int hunks_carry_out(const struct texts *texts, const struct buffer *hunks,
                               struct texts *next);
