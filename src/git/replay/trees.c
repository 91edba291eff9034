/* Comparing, editing and merging git's trees, without a worktree. */
#include "git/replay/internal.h"

#define MODE_SUBMODULE "160000"

static const char *take_word(char **rest)
{
    return strsep(rest, " ") ?: "";
}

bool trees_next_difference(struct replay *replay, struct text *diff, struct difference *out)
{
    char *fields = text_take(diff, '\0');
    if (!fields || !(out->path = text_take(diff, '\0')))
        return false;
    out->line = replay_format(replay, "%s %s", fields++, out->path);
    const char **words[] = {&out->old_mode, &out->mode, &out->old_id, &out->id, &out->status};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        *words[i] = take_word(&fields);
    return true;
}

void trees_put_entry(struct buffer *entries, const char *mode, const char *id, const char *path)
{
    buffer_printf(entries, "%s %s\t%s%c", mode, id, path, '\0');
}

const char *trees_of(struct replay *replay, const char *commit)
{
    return !commit ? replay->empty_tree
                   : text_line(RUN(replay, replay->spare, NULL, "rev-parse", "--verify",
                                   replay_format(replay, "%s^{tree}", commit)));
}

const char *trees_edit(struct replay *replay, const char *tree, const struct buffer *entries)
{
    RUN(replay, replay->spare, NULL, "read-tree", tree);
    RUN(replay, replay->spare, entries, "update-index", "-z", "--index-info");
    return text_line(RUN(replay, replay->spare, NULL, "write-tree", "--missing-ok"));
}

/* Before 2.40, git merge-tree cannot be told the base. It finds it if both sides start there. */
static const char *commit_on(struct replay *replay, const char *base, const char *tree)
{
    return text_line(RUN(replay, replay->spare, NULL, "commit-tree", "-m", "side",
                         replay_format(replay, "%s^{tree}", tree ?: ""), base ? "-p" : NULL, base));
}

static const char *id_at(struct replay *replay, const char *tree, const char *path)
{
    return text_line(ASK(replay, replay->spare, "rev-parse", "--quiet", "--verify",
                         replay_format(replay, "%s:%s", tree ?: replay->empty_tree, path)));
}

static void answer_conflict(struct replay *replay, const struct merge *merge, const char *path)
{
    const char *last = *path ? id_at(replay, merge->last, path) : NULL;
    if (last && same(last, id_at(replay, merge->first, path)))
        last = NULL;
    /* The host may have the outcome of several commits, of which this is an early one. */
    if (!last || !same(last, id_at(replay, merge->host, path)))
        replay_put(&replay->answer,
                   (struct replay_record){REPLAY_CONFLICT, path, 0, merge->what,
                                          strlen(merge->what), last, merge->place});
}

/* By path. Git's stages 1, 2 and 3 are the base, the host and the draft; each is "MODE ID". */
static struct table *read_conflicts(struct replay *replay, struct text *output)
{
    static const enum replay_side sides[] = {REPLAY_BASE, REPLAY_HOST, REPLAY_DRAFT};
    struct table *conflicts = table_new(replay);
    for (char *line; (line = text_take(output, '\0'));) {
        char *tab = strchr(line, '\t');
        if (!tab || tab - line < 2 || tab[-1] < '1' || tab[-1] > '3')
            continue;
        tab[-2] = '\0';
        table_obtain(replay, conflicts, tab + 1)->values[sides[tab[-1] - '1']] = line;
    }
    return conflicts;
}

/* Where both moved a submodule, its own commits have been replayed already. */
static const char *replayed_submodule(struct replay *replay, const struct item *conflict)
{
    const char *draft = conflict->values[REPLAY_DRAFT], *host = conflict->values[REPLAY_HOST];
    size_t length = strlen(MODE_SUBMODULE " ");
    if (!draft || !host || strncmp(draft, MODE_SUBMODULE " ", length) != 0 ||
        strncmp(host, draft, length) != 0)
        return NULL;
    const struct item *commit = table_find(replay->replayed, draft + length);
    return commit && commit->result ? replay_format(replay, MODE_SUBMODULE " %s", commit->result)
                                    : NULL;
}

static const char *tree_with(struct replay *replay, const char *blob)
{
    autobuffer struct buffer entry = {0};
    buffer_printf(&entry, "100644 blob %s\tfile\n", blob ?: "");
    return text_line(RUN(replay, replay->spare, &entry, "mktree"));
}

/* NULL after a conflict. */
static const char *merge_blobs(struct replay *replay, const char *base, const char *one,
                               const char *other)
{
    struct merge merge = {commit_on(replay, NULL, tree_with(replay, base)), tree_with(replay, one),
                          tree_with(replay, other)};
    const char *tree = trees_merge(replay, &merge);
    return tree ? id_at(replay, tree, "file") : NULL;
}

/*
 * With a file, the session may have committed what the host had left uncommitted in it, and the
 * host may have gone on with those lines. The session's own change is then that from the pinned
 * file.
 */
static const char *merged_from_pinned(struct replay *replay, const struct merge *merge,
                                      const struct item *conflict)
{
    const struct item *pinned = table_find(
        replay->pinned, replay_format(replay, "%d %s", (int)merge->place, conflict->name));
    const char *const *entries = conflict->values;
    const char *host = entries[REPLAY_HOST], *draft = entries[REPLAY_DRAFT];
    size_t length = strlen("100644 ");
    if (!pinned || !host || !draft || strncmp(host, "100", 3) != 0 ||
        strncmp(host, draft, length) != 0)
        return NULL;
    const struct replay_record *file = &pinned->files[REPLAY_BASE];
    const struct buffer content = {(char *)file->data, file->length};
    const char *blob =
        text_line(RUN(replay, replay->spare, &content, "hash-object", "-w", "--stdin"));
    const char *base = entries[REPLAY_BASE] ? entries[REPLAY_BASE] + length : blob;
    if (!same(merge_blobs(replay, base, blob, draft + length), draft + length))
        return NULL;
    const char *merged = merge_blobs(replay, blob, host + length, draft + length);
    return merged ? replay_format(replay, "%.*s%s", (int)length, draft, merged) : NULL;
}

static void require_merge_tree(struct replay *replay)
{
    static bool is_checked;
    const char *version =
        is_checked ? NULL : text_line(RUN(replay, replay->spare, NULL, "version"));
    if (version && strverscmp(version, "git version 2.38") < 0)
        error_set(&replay->failure, ENOTSUP,
                  "replaying commits needs git 2.38 or later, and the sandbox has %s", version);
    is_checked = true;
}

const char *trees_merge(struct replay *replay, const struct merge *merge)
{
    require_merge_tree(replay);
    const char *host = commit_on(replay, merge->base, merge->host);
    const char *draft =
        merge->draft_descends ? merge->draft : commit_on(replay, merge->base, merge->draft);
    struct text output = ASK(replay, replay->spare, "merge-tree", "--write-tree", "-z",
                             "--no-messages", "--allow-unrelated-histories", host, draft);
    const char *tree = text_take(&output, '\0');
    if (!tree && !replay->failure.number)
        error_set(&replay->failure, EIO, "git merge-tree failed for the draft");
    if (!tree || !output.is_no || !merge->what)
        return output.is_no ? NULL : tree;
    /* Going on with the host's version finds the conflicts of later commits too. */
    const struct table *conflicts = read_conflicts(replay, &output);
    autobuffer struct buffer entries = {0};
    if (!conflicts->items)
        answer_conflict(replay, merge, "");
    EACH_ITEM (conflict, conflicts) {
        const char *entry =
            replayed_submodule(replay, conflict) ?: merged_from_pinned(replay, merge, conflict);
        if (!entry)
            answer_conflict(replay, merge, conflict->name);
        if ((entry = entry ?: conflict->values[REPLAY_HOST]))
            buffer_printf(&entries, "%s\t%s%c", entry, conflict->name, '\0');
        else
            trees_put_entry(&entries, "0", tree, conflict->name);
    }
    return trees_edit(replay, tree, &entries);
}
