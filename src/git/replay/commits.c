/*
 * Replaying the session's commits on the host's. A commit's new tree is a merge of its old one with
 * its parent's new one, so a merge commit keeps what was resolved in it.
 */
#include <sys/stat.h>

#include "base/number.h"
#include "base/text.h"
#include "git/replay/internal.h"

enum {
    BLOB_SIZE_MAX = 64 << 20, /* no larger file is merged */
    SHORT_ID = 10,
};

struct plan {
    const struct rebase *rebase;
    const char *tip, *onto;
    const char *fork;  /* the session's commits are those after this one, or all if it is NULL */
    const char *start; /* what they are a change of: `fork`, unless they replace later commits */
    struct table *done;
    uint64_t replayed, dropped;
};

bool commits_contain(struct replay *replay, const char *commit, const char *ancestor)
{
    return commit && ancestor &&
           !ASK(replay, replay->spare, "merge-base", "--is-ancestor", ancestor, commit).is_no;
}

static const char *merge_base(struct replay *replay, const char *a, const char *b)
{
    return text_line(ASK(replay, replay->spare, "merge-base", a, b));
}

/* False if the session's commits have no place on the host's. */
static bool find_fork(struct replay *replay, struct plan *plan)
{
    const char *old = plan->rebase->commits[REPLAY_BASE];
    if (!plan->tip || !plan->onto)
        return false;
    /* The host has merged some of the commits, or both have pulled the same ones. */
    const char *shared = merge_base(replay, plan->tip, plan->onto);
    plan->fork = plan->start = shared && !commits_contain(replay, old, shared) ? shared : old;
    if (!plan->fork || commits_contain(replay, plan->tip, plan->fork))
        return true;
    /* An amended commit becomes a change of the original. Another line of history does not. */
    plan->fork = merge_base(replay, old, plan->tip);
    const char *parent = text_line(ASK(replay, replay->spare, "rev-parse", "--quiet", "--verify",
                                       replay_format(replay, "%s^", old)));
    if (!plan->fork)
        return plan->rebase->is_same_branch && !parent;
    return !same(plan->fork, plan->tip) &&
           (plan->rebase->is_same_branch || same(plan->fork, parent));
}

static struct table *find_picked(struct replay *replay, const struct plan *plan)
{
    struct table *picked = table_new(replay);
    struct text marks =
        RUN(replay, replay->spare, NULL, "rev-list", "--cherry-mark", "--right-only",
            replay_format(replay, "%s...%s", plan->onto, plan->tip));
    for (const char *line; (line = text_take(&marks, '\n'));) {
        if (*line == '=')
            table_obtain(replay, picked, line + 1);
    }
    return picked;
}

/* Moves the fork past the first commits if the host has their changes, picked or squashed. */
static void skip_taken(struct replay *replay, struct plan *plan)
{
    const char *fork = plan->fork, *tree = trees_of(replay, fork);
    const char *host_tree = trees_of(replay, plan->onto);
    const struct table *picked = find_picked(replay, plan);
    struct table *seen = table_new(replay);
    table_obtain(replay, seen, tree ?: "");
    struct text chain = RUN(replay, replay->spare, NULL, "log", "--first-parent", "--reverse",
                            "--format=%H %T %P", replay_format(replay, "%s..%s", fork, plan->tip));
    const char *previous = fork;
    uint64_t count = 0;
    for (char *line; (line = text_take(&chain, '\n'));) {
        const char *commit = strsep(&line, " ");
        tree = strsep(&line, " ");
        if (!line || !text_starts_with(line, previous))
            break;
        /* Commits that cancel out are not taken just because the host lacks nothing of them. */
        bool is_new = !table_find(seen, tree);
        table_obtain(replay, seen, tree);
        struct merge merge = {fork, plan->onto, commit, .draft_descends = true};
        count++;
        if ((same(plan->fork, previous) && table_find(picked, commit)) ||
            (is_new && same(trees_merge(replay, &merge), host_tree))) {
            plan->fork = plan->start = commit;
            plan->dropped = count;
        }
        previous = commit;
    }
}

/* The old commit with another tree and parents. A signature would no longer hold. */
static const char *write_commit(struct replay *replay, const char *old, const char *tree,
                                const struct buffer *parents)
{
    struct text text = RUN(replay, replay->spare, NULL, "cat-file", "commit", old);
    autobuffer struct buffer commit = {0};
    buffer_printf(&commit, "tree %s\n%s", tree ?: "", parents->data);
    bool keeps = false;
    for (const char *line; (line = text_take(&text, '\n')) && *line;) {
        const char *name_end = text_starts_with(line, "committer ") ? strrchr(line, '>') : NULL;
        if (*line != ' ')
            keeps = !text_starts_with(line, "tree ") && !text_starts_with(line, "parent ") &&
                    !text_starts_with(line, "gpgsig") && !text_starts_with(line, "mergetag ");
        if (name_end)
            buffer_printf(&commit, "%.*s> %s\n", (int)(name_end - line), line, replay->now);
        else if (keeps)
            buffer_printf(&commit, "%s\n", line);
    }
    buffer_puts(&commit, "\n");
    buffer_append(&commit, text.data, text.length);
    return text_line(
        RUN(replay, replay->spare, &commit, "hash-object", "-t", "commit", "-w", "--stdin"));
}

static const char *replayed_as(const struct plan *plan, const char *commit)
{
    const struct item *item = table_find(plan->done, commit);
    return same(commit, plan->fork) ? plan->onto : item ? item->result : NULL;
}

/* NULL for a commit that does not descend from the fork, which stays as it is. */
static const char *replay_commit(struct replay *replay, struct plan *plan, const char *commit,
                                 char *old_parents)
{
    const struct rebase *rebase = plan->rebase;
    struct merge merge = {.draft = commit,
                          .first = rebase->commits[REPLAY_BASE],
                          .last = plan->tip,
                          .place = rebase->place};
    autobuffer struct buffer parents = {0};
    size_t count = 0;
    if (!old_parents && !plan->fork) {
        merge.base = plan->start;
        buffer_printf(&parents, "parent %s\n", merge.host = plan->onto);
    }
    for (const char *old; (old = strsep(&old_parents, " "));) {
        const char *new = replayed_as(plan, old);
        if (new && !merge.host) {
            merge.base = same(old, plan->fork) ? plan->start : old;
            merge.host = new;
            merge.draft_descends = same(merge.base, old);
        }
        if (!parents.data || !strstr(parents.data, new ?: old)) {
            buffer_printf(&parents, "parent %s\n", new ?: old);
            count++;
        }
    }
    if (!merge.host || !parents.data)
        return NULL;
    merge.what = replay_format(replay, "commit %.*s of %s", SHORT_ID, commit, rebase->name);
    const char *tree = trees_merge(replay, &merge);
    if (count <= 1 && same(tree, trees_of(replay, merge.host)) &&
        !same(trees_of(replay, commit), trees_of(replay, merge.base))) {
        plan->dropped++;
        return merge.host;
    }
    plan->replayed++;
    return write_commit(replay, commit, tree, &parents);
}

static const char *replay_all(struct replay *replay, struct plan *plan)
{
    struct text list =
        RUN(replay, replay->spare, NULL, "rev-list", "--topo-order", "--reverse", "--parents",
            plan->tip, plan->fork ? replay_format(replay, "^%s", plan->fork) : NULL);
    for (char *line; !replay->failure.number && (line = text_take(&list, '\n'));) {
        const char *commit = strsep(&line, " ");
        const char *new = replay_commit(replay, plan, commit, line);
        table_obtain(replay, plan->done, commit)->result = new;
        struct item *known = table_obtain(replay, replay->replayed, commit);
        if (!known->result) {
            known->result = new;
            known->values[REPLAY_HOST] = plan->onto;
        }
    }
    const char *tip = replayed_as(plan, plan->tip);
    if (tip)
        buffer_printf(&replay->new_commits, "%s\n^%s\n^%s\n", tip, plan->tip, plan->onto);
    return tip;
}

/* The size in a line "ID blob SIZE" from git cat-file. */
static bool take_size(struct text *batch, uint64_t *size)
{
    const char *line = text_take(batch, '\n'), *last = line ? strrchr(line, ' ') : NULL;
    last = last ? last + 1 : "";
    return number_scan(&last, 10, BLOB_SIZE_MAX, size) >= 0;
}

/* Without these, the merge of the files would take the shared commits for both sides' changes. */
static void answer_new_bases(struct replay *replay, const struct plan *plan)
{
    struct text diff = RUN(replay, replay->spare, NULL, "diff-tree", "-r", "-z",
                           plan->rebase->commits[REPLAY_BASE] ?: replay->empty_tree, plan->start);
    autobuffer struct buffer records = {0}, ids = {0}, small = {0};
    for (struct difference each; trees_next_difference(replay, &diff, &each);) {
        struct replay_record record = {REPLAY_NEW_BASE, each.path, .data = each.id,
                                       .id = *each.status == 'A' ? "" : each.old_id,
                                       .place = plan->rebase->place};
        if (number_scan(&each.mode, 8, UINT16_MAX, &record.number) < 0 || record.number == 0) {
            replay_put(&replay->answer, record);
        } else {
            buffer_append(&records, &record, sizeof record);
            buffer_printf(&ids, "%s\n", each.id);
        }
    }
    struct replay_record *list = (struct replay_record *)records.data;
    size_t count = records.length / sizeof *list, kept = 0;
    struct text batch = RUN(replay, replay->spare, &ids, "cat-file", "--batch-check");
    uint64_t size;
    for (size_t i = 0; i < count; i++) {
        if (take_size(&batch, &size) && (S_ISREG(list[i].number) || S_ISLNK(list[i].number))) {
            buffer_printf(&small, "%s\n", list[i].data);
            list[kept++] = list[i];
        }
    }
    batch = RUN(replay, replay->spare, &small, "cat-file", "--batch");
    for (size_t i = 0; i < kept && take_size(&batch, &size) && size < batch.length; i++) {
        list[i].data = batch.data;
        list[i].length = size;
        replay_put(&replay->answer, list[i]);
        batch.data += size + 1;
        batch.length -= size + 1;
    }
}

const char *commits_rebase(struct replay *replay, const struct rebase *rebase)
{
    const char *old = rebase->commits[REPLAY_BASE];
    struct plan plan = {rebase, rebase->commits[REPLAY_DRAFT], rebase->commits[REPLAY_HOST],
                        .done = table_new(replay)};
    if (same(plan.tip, old) || same(plan.onto, old))
        return same(plan.tip, old) ? plan.onto : plan.tip;
    const struct item *known = plan.tip ? table_find(replay->replayed, plan.tip) : NULL;
    if (!rebase->place && known && known->result && same(known->values[REPLAY_HOST], plan.onto))
        return known->result;
    if (!find_fork(replay, &plan)) {
        replay_refuse(replay,
                      "the host has moved on, and %s in the draft does not build on %.*s, where "
                      "the draft was pinned; in the session, switch to a branch that does",
                      rebase->name, SHORT_ID, old ?: "no commit");
        return plan.onto;
    }
    bool is_in_place = same(plan.fork, plan.onto) && same(plan.start, plan.fork);
    if (!is_in_place && plan.fork && same(plan.start, plan.fork))
        skip_taken(replay, &plan);
    if (rebase->place && !same(plan.start, old))
        answer_new_bases(replay, &plan);
    const char *tip = is_in_place ? plan.tip : replay_all(replay, &plan);
    if (!tip && !replay->failure.number)
        replay_refuse(replay, "%s in the draft shares no commit with the host", rebase->name);
    replay_put(&replay->answer, (struct replay_record){REPLAY_REPLAYED, .number = plan.replayed});
    replay_put(&replay->answer, (struct replay_record){REPLAY_DROPPED, .number = plan.dropped});
    return tip ?: plan.onto;
}
