#include "draft/review/decide/hunks.h"

#include <git2.h>
#include <string.h>
#include <sys/param.h>

#include "draft/review/repository.h"
#include "draft/review/text_merge.h"

void texts_free(struct texts *texts)
{
    for (size_t i = 0; i < TEXT_VERSIONS; i++)
        buffer_free(&texts->of[i]);
}

/* One side replaces the base's lines from `start` up to `end`. */
struct edit {
    size_t start, end;
    ssize_t growth;
};

/* One version, while the hunks are found from its top to its end. */
struct reader {
    const struct buffer *text;
    struct buffer edits;
    size_t taken;  /* bytes of `edits` */
    ssize_t shift; /* what those have added to the numbers of later lines */
    size_t line, offset;
};

static int add_edit(const git_diff_delta *delta UNUSED, const git_diff_hunk *hunk, void *edits)
{
    /* An empty range has the number of the line before it. */
    size_t start = (size_t)hunk->old_start - (hunk->old_lines > 0);
    struct edit edit = {start, start + (size_t)hunk->old_lines, hunk->new_lines - hunk->old_lines};
    buffer_append(edits, &edit, sizeof edit);
    return 0;
}

static int find_edits(const struct buffer *base, struct reader *side, unsigned flags)
{
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_FORCE_TEXT | flags;
    options.context_lines = 0;
    repository_need_library();
    int result =
        git_diff_buffers(base->data, base->length, NULL, side->text->data, side->text->length, NULL,
                         &options, NULL, NULL, add_edit, NULL, &side->edits);
    return result < 0 || side->edits.failed ? -ENOMEM : 0;
}

static const struct edit *next_edit(const struct reader *side)
{
    return side->taken < side->edits.length ? (const void *)(side->edits.data + side->taken) : NULL;
}

static size_t next_start(const struct reader *side)
{
    return next_edit(side) ? next_edit(side)->start : SIZE_MAX;
}

/* Takes the next edit if it touches the base's lines up to *end, and moves that past it. */
static bool take_edit(struct reader *side, size_t *end)
{
    const struct edit *edit = next_edit(side);
    if (!edit || edit->start > *end)
        return false;
    *end = MAX(*end, edit->end);
    side->shift += edit->growth;
    side->taken += sizeof *edit;
    return true;
}

/* Moves on to the place of one of the base's lines. */
static void advance(struct reader *side, size_t base_line)
{
    const struct buffer *text = side->text;
    for (; side->line < base_line + (size_t)side->shift; side->line++) {
        const char *end = memchr(text->data + side->offset, '\n', text->length - side->offset);
        side->offset = end ? (size_t)(end + 1 - text->data) : text->length;
    }
}

static bool same_text(const char *one, size_t length, const char *other, size_t other_length)
{
    return length == other_length && (!length || memcmp(one, other, length) == 0);
}

static bool same_buffers(const struct buffer *one, const struct buffer *other)
{
    return same_text(one->data, one->length, other->data, other->length);
}

/* False if the lines at `start` are no work of the session's. */
static bool read_hunk(struct reader *sides, size_t start, struct hunk *hunk)
{
    for (size_t i = 0; i < TEXT_VERSIONS; i++) {
        advance(&sides[i], start);
        hunk->in[i] = (struct span){.start = sides[i].offset, .line = sides[i].line};
    }
    size_t end = start, host_taken = sides[TEXT_HOST].taken, draft_taken = sides[TEXT_DRAFT].taken;
    while (take_edit(&sides[TEXT_HOST], &end) || take_edit(&sides[TEXT_DRAFT], &end))
        continue;
    for (size_t i = 0; i < TEXT_VERSIONS; i++) {
        advance(&sides[i], end);
        hunk->in[i].end = sides[i].offset;
        hunk->in[i].lines = sides[i].line - hunk->in[i].line;
    }
    hunk->kind = sides[TEXT_HOST].taken > host_taken ? HUNK_CONFLICT : HUNK_LINES;
    const struct span *host = &hunk->in[TEXT_HOST], *draft = &hunk->in[TEXT_DRAFT];
    return sides[TEXT_DRAFT].taken > draft_taken &&
           !same_text(sides[TEXT_HOST].text->data + host->start, host->end - host->start,
                      sides[TEXT_DRAFT].text->data + draft->start, draft->end - draft->start);
}

int hunks_find(const struct texts *texts, struct buffer *hunks)
{
    const struct buffer *base = &texts->of[TEXT_BASE];
    struct reader sides[] = {{base}, {&texts->of[TEXT_HOST]}, {&texts->of[TEXT_DRAFT]}};
    /* text_merge() has no heuristic, and would then see conflicts in other places. */
    int result = same_buffers(base, &texts->of[TEXT_HOST])
                     ? find_edits(base, &sides[TEXT_DRAFT], GIT_DIFF_INDENT_HEURISTIC)
                     : find_edits(base, &sides[TEXT_DRAFT], 0)
                           ?: find_edits(base, &sides[TEXT_HOST], 0);
    struct hunk last = {HUNK_FILE};
    while (result == 0 && next_edit(&sides[TEXT_DRAFT])) {
        struct hunk hunk = {0};
        size_t start = MIN(next_start(&sides[TEXT_HOST]), next_start(&sides[TEXT_DRAFT]));
        if (!read_hunk(sides, start, &hunk))
            continue;
        size_t gap = hunk.in[TEXT_HOST].line - last.in[TEXT_HOST].line - last.in[TEXT_HOST].lines;
        hunk.is_joined =
            last.kind == HUNK_LINES && hunk.kind == HUNK_LINES && gap <= 2 * HUNK_CONTEXT;
        buffer_append(hunks, &hunk, sizeof hunk);
        last = hunk;
    }
    buffer_free(&sides[TEXT_HOST].edits);
    buffer_free(&sides[TEXT_DRAFT].edits);
    return result ?: hunks->failed ? -ENOMEM : 0;
}

enum {
    HOST_THEN_DRAFT = TEXT_VERSIONS
};

/* A version, and for each decision the version whose lines take a hunk's place in it. */
struct recipe {
    enum text_version into;
    unsigned from[DECISIONS];
};

static void put_span(const struct texts *texts, const struct hunk *hunk, unsigned version,
                     struct buffer *out)
{
    const struct span *span = &hunk->in[version];
    if (span->lines && out->length && out->data[out->length - 1] != '\n')
        buffer_puts(out, "\n");
    buffer_append(out, texts->of[version].data + span->start, span->end - span->start);
}

static void compose(const struct texts *texts, const struct buffer *hunks, struct recipe recipe,
                    struct buffer *out)
{
    const struct buffer *text = &texts->of[recipe.into];
    size_t at = 0;
    EACH_HUNK (hunk, hunks) {
        if (hunk->kind != HUNK_LINES && hunk->kind != HUNK_CONFLICT)
            continue;
        unsigned from = recipe.from[hunk->decision];
        buffer_append(out, text->data + at, hunk->in[recipe.into].start - at);
        if (from == HOST_THEN_DRAFT)
            put_span(texts, hunk, TEXT_HOST, out);
        put_span(texts, hunk, from == HOST_THEN_DRAFT ? TEXT_DRAFT : from, out);
        at = hunk->in[recipe.into].end;
    }
    buffer_append(out, text->data + at, text->length - at);
}

static struct recipe into_host(enum text_version undecided)
{
    return (struct recipe){TEXT_HOST, {undecided, TEXT_DRAFT, TEXT_HOST, HOST_THEN_DRAFT}};
}

void hunks_put_host(const struct texts *texts, const struct buffer *hunks, bool all,
                    struct buffer *out)
{
    compose(texts, hunks, into_host(all ? TEXT_DRAFT : TEXT_HOST), out);
}

/* In a text that repeats itself, a new comparison can pair other lines than the last one did. */
static int merges_as_shown(const struct texts *texts, const struct buffer *hunks,
                           const struct texts *next)
{
    autobuffer struct buffer shown = {0}, merged = {0};
    hunks_put_host(texts, hunks, true, &shown);
    int clean =
        text_merge(&next->of[TEXT_BASE], &next->of[TEXT_HOST], &next->of[TEXT_DRAFT], &merged);
    bool has_conflict = false;
    EACH_HUNK (hunk, hunks)
        has_conflict |= hunk->kind == HUNK_CONFLICT && hunk->decision == DECISION_NONE;
    if (clean < 0 || shown.failed)
        return -ENOMEM;
    return has_conflict ? !clean : clean && same_buffers(&shown, &merged);
}

static bool has_failed(const struct texts *texts)
{
    return texts->of[TEXT_BASE].failed || texts->of[TEXT_HOST].failed ||
           texts->of[TEXT_DRAFT].failed;
}

int hunks_carry_out(const struct texts *texts, const struct buffer *hunks, struct texts *next)
{
    /* The session's file changes only by what is dropped, and gets nothing of the host's. */
    struct recipe base = {TEXT_BASE, {TEXT_BASE, TEXT_DRAFT, TEXT_BASE, TEXT_DRAFT}};
    struct recipe draft = {TEXT_DRAFT, {TEXT_DRAFT, TEXT_DRAFT, TEXT_BASE, TEXT_DRAFT}};
    compose(texts, hunks, base, &next->of[TEXT_BASE]);
    compose(texts, hunks, into_host(TEXT_HOST), &next->of[TEXT_HOST]);
    compose(texts, hunks, draft, &next->of[TEXT_DRAFT]);
    int result = has_failed(next) ? -ENOMEM : merges_as_shown(texts, hunks, next);
    if (result != 0)
        return result < 0 ? result : 0;
    /* Failing that, both start from the host's new text, which leaves nothing to pair wrongly. */
    buffer_truncate(&next->of[TEXT_BASE], 0);
    buffer_truncate(&next->of[TEXT_DRAFT], 0);
    compose(texts, hunks, into_host(TEXT_BASE), &next->of[TEXT_BASE]);
    compose(texts, hunks, into_host(TEXT_DRAFT), &next->of[TEXT_DRAFT]);
    return has_failed(next) ? -ENOMEM : 0;
}
