#include "draft/review/decide/hunks.h"

#include <string.h>

#include "draft/review/text_merge.h"
#include "unit/unit.h"

enum {
    CASES = 3000,
    LINES = 30,
};

static const char *text_of(const struct buffer *text)
{
    return text->data ?: "";
}

/* Few different lines make a text that can be compared in several ways. */
static void make_texts(struct texts *texts, bool host_works)
{
    long letters = 2 + random() % 4;
    for (long line = random() % LINES; line >= 0; line--) {
        long letter = random() % letters;
        for (size_t i = 0; i < TEXT_VERSIONS; i++) {
            long edit = i == TEXT_BASE || (i == TEXT_HOST && !host_works) ? 0 : random() % 15;
            buffer_puts(&texts->of[i], "");
            if (edit == 1 || edit == 2)
                buffer_printf(&texts->of[i], "%ld\n", random() % letters);
            if (edit != 2 && edit != 3 && line > 0)
                buffer_printf(&texts->of[i], "%ld\n", letter);
        }
    }
    for (size_t i = host_works ? 0 : TEXT_DRAFT; i < TEXT_VERSIONS; i++) {
        if (texts->of[i].length && random() % 8 == 0)
            buffer_truncate(&texts->of[i], texts->of[i].length - 1);
    }
}

static void decide_all(const struct buffer *hunks, enum decision decision)
{
    EACH_HUNK (hunk, hunks)
        hunk->decision = decision;
}

START_TEST(keeping_all_gives_the_draft_and_dropping_all_gives_the_base)
{
    srandom(1);
    for (int i = 0; i < CASES; i++) {
        TEXTS(texts);
        TEXTS(kept);
        TEXTS(dropped);
        autobuffer struct buffer hunks = {0};
        make_texts(&texts, false);
        ck_assert_int_eq(hunks_find(&texts, &hunks), 0);
        decide_all(&hunks, DECISION_KEEP);
        ck_assert_int_eq(hunks_carry_out(&texts, &hunks, &kept), 0);
        decide_all(&hunks, DECISION_DROP);
        ck_assert_int_eq(hunks_carry_out(&texts, &hunks, &dropped), 0);
        for (size_t each = 0; each < TEXT_VERSIONS; each++) {
            ck_assert_str_eq(text_of(&kept.of[each]), text_of(&texts.of[TEXT_DRAFT]));
            ck_assert_str_eq(text_of(&dropped.of[each]), text_of(&texts.of[TEXT_BASE]));
        }
    }
}
END_TEST

START_TEST(a_later_merge_adds_just_the_undecided_hunks)
{
    srandom(2);
    int conflicts = 0, rebased = 0;
    for (int i = 0; i < CASES; i++) {
        TEXTS(texts);
        TEXTS(next);
        autobuffer struct buffer hunks = {0}, now = {0}, later = {0}, merged = {0};
        make_texts(&texts, true);
        ck_assert_int_eq(hunks_find(&texts, &hunks), 0);
        bool drops = false;
        EACH_HUNK (hunk, &hunks) {
            hunk->decision = (enum decision)(random() % 3 + (hunk->kind == HUNK_CONFLICT));
            conflicts += hunk->kind == HUNK_CONFLICT;
            drops |= hunk->decision == DECISION_DROP;
        }
        hunks_put_host(&texts, &hunks, false, &now);
        hunks_put_host(&texts, &hunks, true, &later);
        ck_assert_int_eq(hunks_carry_out(&texts, &hunks, &next), 0);
        ck_assert_str_eq(text_of(&next.of[TEXT_HOST]), text_of(&now));
        ck_assert_int_eq(
            text_merge(&next.of[TEXT_BASE], &next.of[TEXT_HOST], &next.of[TEXT_DRAFT], &merged), 1);
        ck_assert_str_eq(text_of(&merged), text_of(&later));
        rebased +=
            !drops && strcmp(text_of(&next.of[TEXT_DRAFT]), text_of(&texts.of[TEXT_DRAFT])) != 0;
    }
    /* The fallback, which gives the draft the host's lines, is needed but rare. */
    ck_assert_int_gt(conflicts, CASES / 10);
    ck_assert_int_gt(rebased, 0);
    ck_assert_int_lt(rebased, CASES / 10);
}
END_TEST

START_TEST(both_sides_of_a_conflict_stay_apart_without_a_last_newline)
{
    TEXTS(texts);
    autobuffer struct buffer hunks = {0}, out = {0};
    buffer_puts(&texts.of[TEXT_BASE], "a\nbase");
    buffer_puts(&texts.of[TEXT_HOST], "a\nhost");
    buffer_puts(&texts.of[TEXT_DRAFT], "a\ndraft");
    ck_assert_int_eq(hunks_find(&texts, &hunks), 0);
    ck_assert_uint_eq(hunks_count(&hunks), 1);
    decide_all(&hunks, DECISION_BOTH);
    hunks_put_host(&texts, &hunks, false, &out);
    ck_assert_str_eq(out.data, "a\nhost\ndraft");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, keeping_all_gives_the_draft_and_dropping_all_gives_the_base);
    tcase_add_test(tests, a_later_merge_adds_just_the_undecided_hunks);
    tcase_add_test(tests, both_sides_of_a_conflict_stay_apart_without_a_last_newline);
}
