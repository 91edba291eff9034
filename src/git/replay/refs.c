/* Deciding where each HEAD and ref points after the update, and putting it there. */
#include <utlist.h>

#include "base/text.h"
#include "git/replay/internal.h"

#define BRANCHES "refs/heads/"
#define SYMBOLIC "ref: "
#define STASH "refs/stash"
#define REASON "sbxfs update"

static const char *short_name(const char *name)
{
    return !name ? "HEAD" : text_starts_with(name, BRANCHES) ? name + strlen(BRANCHES) : name;
}

static void read_refs(struct replay *replay, enum replay_side side)
{
    struct text list = RUN(replay, replay->dirs[side], NULL, "for-each-ref",
                           "--format=%(refname) %(if)%(symref)%(then)" SYMBOLIC
                           "%(symref)%(else)%(objectname)%(end)");
    for (char *line; (line = text_take(&list, '\n'));) {
        const char *name = strsep(&line, " ");
        table_obtain(replay, replay->refs, name)->values[side] = line;
    }
}

static struct head read_head(struct replay *replay, enum replay_side side, const char *prefix)
{
    const char *dir = directory_of(replay, side, prefix);
    return (struct head){text_line(ASK(replay, dir, "symbolic-ref", "--quiet", "HEAD")),
                         text_line(ASK(replay, dir, "rev-parse", "--quiet", "--verify", "HEAD"))};
}

/* A worktree's files need its branch at this commit. */
static void claim(struct replay *replay, const char *branch, const char *commit)
{
    struct item *ref = table_obtain(replay, replay->refs, branch);
    if (ref->is_decided && !same(ref->result, commit))
        replay_refuse(replay,
                      "the draft and the host have branch %s checked out in different worktrees; "
                      "in the session, switch to another branch",
                      short_name(branch));
    ref->is_decided = true;
    ref->result = commit;
}

/* Whether moving the branch to the checkout's result loses no commit that `side` has put on it. */
static bool keeps_work(struct replay *replay, const struct checkout *checkout,
                       enum replay_side side)
{
    const char *branch = checkout->result.branch;
    const struct item *ref = table_obtain(replay, replay->refs, branch);
    const char *value = ref->values[side];
    return !value || same(branch, checkout->heads[side].branch) ||
           same(value, ref->values[REPLAY_BASE]) ||
           commits_contain(replay, checkout->heads[REPLAY_DRAFT].commit, value) ||
           commits_contain(replay, checkout->result.commit, value);
}

/* The draft's files take in the host's, so its HEAD must come to lie on the host's HEAD. */
static void decide_head(struct replay *replay, struct checkout *checkout)
{
    struct head *heads = checkout->heads, *result = &checkout->result;
    struct rebase rebase = {.place = checkout->place};
    for (enum replay_side side = 0; side < REPLAY_SIDES; side++) {
        heads[side] = read_head(replay, side, checkout->prefix);
        rebase.commits[side] = heads[side].commit;
    }
    const char *branch = heads[REPLAY_DRAFT].branch;
    rebase.name = short_name(branch);
    rebase.is_same_branch = same(branch, heads[REPLAY_BASE].branch);
    result->commit = commits_rebase(replay, &rebase);
    result->branch = rebase.is_same_branch ? heads[REPLAY_HOST].branch : branch;
    /* The session may have other work on the branch that the host has switched to. */
    if (result->branch && !keeps_work(replay, checkout, REPLAY_DRAFT))
        result->branch = branch;
    if (result->branch) {
        if (!keeps_work(replay, checkout, REPLAY_HOST))
            replay_refuse(replay,
                          "the draft and the host have different commits on branch %s; in the "
                          "session, rename that branch",
                          short_name(result->branch));
        claim(replay, result->branch, result->commit);
    }
    /* The commits have gone along to the branch that the host switched to. */
    struct item *left = branch ? table_obtain(replay, replay->refs, branch) : NULL;
    if (left && result->branch && !same(branch, result->branch))
        left->values[REPLAY_DRAFT] = left->values[REPLAY_BASE];
}

static bool is_symbolic(const char *value)
{
    return text_starts_with(value, SYMBOLIC);
}

static const char *decide_ref(struct replay *replay, const struct item *ref)
{
    const char *base = ref->values[REPLAY_BASE], *draft = ref->values[REPLAY_DRAFT];
    const char *host = ref->values[REPLAY_HOST];
    if (same(draft, base) || same(draft, host))
        return host;
    if (same(host, base))
        return draft;
    if (!draft || !host)
        return draft ?: host;
    bool are_commits = !is_symbolic(draft) && !is_symbolic(host) && !(base && is_symbolic(base));
    /* Both have fetched, and the next fetch corrects any choice. */
    if (text_starts_with(ref->name, "refs/remotes/"))
        return are_commits && commits_contain(replay, draft, host) ? draft : host;
    if (are_commits && text_starts_with(ref->name, BRANCHES)) {
        struct rebase rebase = {short_name(ref->name), {base, draft, host}, true};
        if (base)
            return commits_rebase(replay, &rebase);
        if (commits_contain(replay, draft, host))
            return draft;
        if (commits_contain(replay, host, draft))
            return host;
    }
    replay_refuse(replay,
                  "the draft and the host have different values for %s; in the session, rename or "
                  "delete it",
                  ref->name);
    return host;
}

void refs_decide(struct replay *replay)
{
    replay->refs = table_new(replay);
    for (enum replay_side side = 0; side < REPLAY_SIDES; side++)
        read_refs(replay, side);
    struct checkout *checkout;
    LL_FOREACH (replay->checkouts, checkout) {
        if (!checkout->is_made) {
            decide_head(replay, checkout);
            continue;
        }
        struct head head = read_head(replay, REPLAY_DRAFT, checkout->prefix);
        if (head.branch)
            claim(replay, head.branch, head.commit);
    }
    EACH_ITEM (ref, replay->refs) {
        if (!ref->is_decided)
            ref->result =
                same(ref->name, STASH) ? ref->values[REPLAY_HOST] : decide_ref(replay, ref);
    }
}

/* The draft's value, where a ref that the session has moved stops on its way to the result. */
static const char *stop_of(const struct item *ref)
{
    const char *draft = ref->values[REPLAY_DRAFT];
    bool is_moved = draft && !same(draft, ref->values[REPLAY_BASE]) && !same(ref->name, STASH);
    return is_moved && ref->result ? draft : ref->result ? ref->values[REPLAY_HOST] : NULL;
}

static void move_refs(struct replay *replay, bool is_last)
{
    const char *dir = replay->dirs[REPLAY_HOST];
    autobuffer struct buffer removals = {0}, moves = {0};
    EACH_ITEM (ref, replay->refs) {
        const char *from = is_last ? stop_of(ref) : ref->values[REPLAY_HOST];
        const char *to = is_last ? ref->result : stop_of(ref);
        if (same(from, to))
            continue;
        if (!to)
            buffer_printf(&removals, "delete %s\n", ref->name);
        else if (!is_symbolic(to))
            buffer_printf(&moves, "update %s %s\n", ref->name, to);
        else
            RUN(replay, dir, NULL, "symbolic-ref", ref->name, to + strlen(SYMBOLIC));
    }
    if (removals.length)
        RUN(replay, dir, &removals, "update-ref", "--no-deref", "--stdin");
    if (moves.length)
        RUN(replay, dir, &moves, "update-ref", "--no-deref", "-m", REASON, "--stdin");
}

static bool is_same_head(struct head a, struct head b)
{
    return same(a.branch, b.branch) && (a.branch || same(a.commit, b.commit));
}

static void move_heads(struct replay *replay, bool is_last)
{
    const struct checkout *checkout;
    LL_FOREACH (replay->checkouts, checkout) {
        const struct head *heads = checkout->heads;
        if (checkout->is_made)
            continue;
        bool is_moved = !is_same_head(heads[REPLAY_DRAFT], heads[REPLAY_BASE]);
        struct head stop = heads[is_moved ? REPLAY_DRAFT : REPLAY_HOST];
        struct head to = is_last ? checkout->result : stop;
        const char *dir = directory_of(replay, REPLAY_HOST, checkout->prefix);
        if (is_same_head(is_last ? stop : heads[REPLAY_HOST], to))
            continue;
        if (to.branch)
            RUN(replay, dir, NULL, "symbolic-ref", "-m", REASON, "HEAD", to.branch);
        else if (to.commit)
            RUN(replay, dir, NULL, "update-ref", "--no-deref", "-m", REASON, "HEAD", to.commit);
    }
}

/* The session's reflogs, and its files in `refs` that git does not list, such as broken ones. */
static bool is_copied(const struct replay *replay, const struct checkout *checkout,
                      const char *name)
{
    bool is_log = text_starts_with(name, "logs/");
    name += is_log ? strlen("logs/") : 0;
    const struct item *ref = *checkout->prefix ? NULL : table_find(replay->refs, name);
    if (!ref)
        return is_log || text_starts_with(name, "refs/");
    return is_log && ref->result && !same(name, STASH);
}

static void copy_files(struct replay *replay)
{
    const struct checkout *checkout;
    LL_FOREACH (replay->checkouts, checkout) {
        EACH_ITEM (file, replay->files) {
            if (!checkout->is_made && text_starts_with(file->name, checkout->prefix) &&
                directory_is_drafts(file) &&
                is_copied(replay, checkout, file->name + strlen(checkout->prefix)))
                directory_write(replay, replay->dirs[REPLAY_HOST], &file->files[REPLAY_DRAFT]);
        }
    }
}

/* In two moves, so that each reflog leads from the session's last commit to the new one. */
void refs_write(struct replay *replay)
{
    move_refs(replay, false);
    move_heads(replay, false);
    copy_files(replay);
    move_refs(replay, true);
    move_heads(replay, true);
}
