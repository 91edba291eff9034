/*
 * The new index. It is the host's with the session's changes put in, so it keeps what git knows of
 * the files that the session has not touched, and git need not read them again.
 */
#include <ctype.h>

#include "git/replay/internal.h"

struct carrying {
    struct replay *replay;
    const struct checkout *checkout;
    const char *dirs[REPLAY_SIDES];
};

/* `option` says whether files from `git add -N` count. */
static struct text diff_index(const struct carrying *self, enum replay_side side,
                              const char *option)
{
    return RUN(self->replay, self->dirs[side], NULL, "diff-index", "--cached", "-z",
               "--ignore-submodules=none", option,
               self->checkout->heads[side].commit ?: self->replay->empty_tree, "--");
}

/* What the host had staged at the pin is not the session's. `seen` collects what is dealt with. */
static void read_staged(const struct carrying *self, struct table *seen, struct buffer *entries)
{
    struct replay *replay = self->replay;
    struct difference each;
    struct text diff = diff_index(self, REPLAY_BASE, "--ita-visible-in-index");
    while (trees_next_difference(replay, &diff, &each))
        table_obtain(replay, seen, each.line);
    diff = diff_index(self, REPLAY_DRAFT, "--ita-invisible-in-index");
    while (trees_next_difference(replay, &diff, &each)) {
        if (table_find(seen, each.line))
            continue;
        table_obtain(replay, seen, each.line);
        if (*each.status == 'U')
            replay_refuse(replay, "%s is unmerged in the draft; resolve that in the session",
                          each.path);
        else
            trees_put_entry(entries, each.mode, each.id, each.path);
    }
}

/* Git wants to see a file for each. */
static void carry_intents(const struct carrying *self, const struct table *seen)
{
    struct replay *replay = self->replay;
    const char *work = replay_format(replay, "%s/work-%d", replay->top, (int)self->checkout->place);
    autobuffer struct buffer paths = {0};
    struct text diff = diff_index(self, REPLAY_DRAFT, "--ita-visible-in-index");
    for (struct difference each; trees_next_difference(replay, &diff, &each);) {
        if (*each.status != 'A' || table_find(seen, each.line))
            continue;
        directory_write(replay, work, &(struct replay_record){.path = each.path, .data = ""});
        buffer_append(&paths, each.path, strlen(each.path) + 1);
    }
    if (paths.length)
        RUN(replay, self->dirs[REPLAY_HOST], &paths, "--literal-pathspecs", "--work-tree", work,
            "add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul");
}

/* The tags of git ls-files -v, by path: for one side all, and for the others those that say more.
 */
static void read_flags(const struct carrying *self, enum replay_side side, struct table *flags)
{
    struct text list = RUN(self->replay, self->dirs[side], NULL, "ls-files", "-v", "-z");
    for (const char *line; (line = text_take(&list, '\0')) && line[0] && line[1];) {
        struct item *file = side == REPLAY_DRAFT && *line != 'H'
                                ? table_obtain(self->replay, flags, line + 2)
                                : table_find(flags, line + 2);
        if (file)
            file->values[side] = line;
    }
}

/* The bits that the session has set with --assume-unchanged and --skip-worktree. */
static void carry_flags(const struct carrying *self)
{
    struct table *flags = table_new(self->replay);
    read_flags(self, REPLAY_DRAFT, flags);
    if (!flags->items)
        return;
    read_flags(self, REPLAY_BASE, flags);
    read_flags(self, REPLAY_HOST, flags);
    autobuffer struct buffer assumed = {0}, skipped = {0};
    EACH_ITEM (file, flags) {
        const char *line = file->values[REPLAY_DRAFT];
        if (!file->values[REPLAY_HOST] || same(line, file->values[REPLAY_BASE]))
            continue;
        if (islower((unsigned char)*line))
            buffer_append(&assumed, file->name, strlen(file->name) + 1);
        if (toupper((unsigned char)*line) == 'S')
            buffer_append(&skipped, file->name, strlen(file->name) + 1);
    }
    const char *dir = self->dirs[REPLAY_HOST];
    if (assumed.length)
        RUN(self->replay, dir, &assumed, "update-index", "--assume-unchanged", "-z", "--stdin");
    if (skipped.length)
        RUN(self->replay, dir, &skipped, "update-index", "--skip-worktree", "-z", "--stdin");
}

/* The new HEAD's tree with the staged changes. */
static const char *merge_staged(const struct carrying *self, const struct buffer *entries)
{
    struct replay *replay = self->replay;
    const char *old = self->checkout->heads[REPLAY_DRAFT].commit;
    const char *new = self->checkout->result.commit ?: replay->empty_tree;
    if (!entries->length)
        return new;
    const char *staged = trees_edit(replay, trees_of(replay, old), entries);
    struct merge merge = {old,
                          new,
                          staged,
                          .what = "what is staged",
                          .first = old,
                          .last = staged,
                          .place = self->checkout->place};
    return same(old, self->checkout->result.commit) ? staged : trees_merge(replay, &merge);
}

void staged_carry(struct replay *replay, const struct checkout *checkout)
{
    const struct item *index =
        table_find(replay->files, replay_format(replay, "%sindex", checkout->prefix));
    if (!index || !index->values[REPLAY_DRAFT])
        return;
    struct carrying self = {replay, checkout};
    for (enum replay_side side = 0; side < REPLAY_SIDES; side++)
        self.dirs[side] = directory_of(replay, side, checkout->prefix);
    struct table *seen = table_new(replay);
    autobuffer struct buffer staged = {0}, entries = {0};
    read_staged(&self, seen, &staged);
    const char *tree = merge_staged(&self, &staged);
    struct text diff = RUN(replay, replay->spare, NULL, "diff-tree", "-r", "-z",
                           checkout->heads[REPLAY_HOST].commit ?: replay->empty_tree, tree);
    for (struct difference each; trees_next_difference(replay, &diff, &each);) {
        trees_put_entry(&entries, each.mode, each.id, each.path);
        if (staged.length && *each.status != 'D' && !same(each.mode, "160000"))
            buffer_printf(&replay->new_blobs, "%s\n", each.id);
    }
    if (entries.length)
        RUN(replay, self.dirs[REPLAY_HOST], &entries, "update-index", "-z", "--index-info");
    carry_intents(&self, seen);
    carry_flags(&self);
}
