/* The stash, whose entries are a reflog: the host's, less what the session dropped, then its own.
 */
#include "git/replay/internal.h"

#define STASH "refs/stash"

/* By commit, oldest first. A value is "NAME@{DATE} MESSAGE". */
static struct table *read_entries(struct replay *replay, const struct item *ref,
                                  enum replay_side side)
{
    struct table *entries = table_new(replay);
    struct text log = {0};
    if (ref->values[side])
        log = RUN(replay, replay->dirs[side], NULL, "log", "--walk-reflogs", "--date=raw",
                  "--format=%H %gd %gs", STASH, "--");
    while (log.length) {
        log.data[--log.length] = '\0';
        char *line = memrchr(log.data, '\n', log.length);
        line = line ? line + 1 : log.data;
        log.length = (size_t)(line - log.data);
        const char *commit = strsep(&line, " ");
        table_obtain(replay, entries, commit)->result = line;
    }
    if (ref->values[side])
        table_obtain(replay, entries, ref->values[side]);
    return entries;
}

static void push(struct replay *replay, const struct item *entry)
{
    const char *date = strchr(entry->result ?: "", '{'), *end = date ? strchr(date, '}') : NULL;
    if (end)
        setenv("GIT_COMMITTER_DATE",
               replay_format(replay, "@%.*s", (int)(end - date - 1), date + 1), 1);
    RUN(replay, replay->dirs[REPLAY_HOST], NULL, "update-ref", "--create-reflog", "-m",
        end && end[1] && end[2] ? end + 2 : "stash", STASH, entry->name);
    unsetenv("GIT_COMMITTER_DATE");
}

void stash_merge(struct replay *replay)
{
    const struct item *ref = table_find(replay->refs, STASH);
    if (!ref)
        return;
    const struct table *base = read_entries(replay, ref, REPLAY_BASE);
    const struct table *draft = read_entries(replay, ref, REPLAY_DRAFT);
    const struct table *host = read_entries(replay, ref, REPLAY_HOST);
    bool has_dropped = false;
    EACH_ITEM (entry, host) {
        entry->is_decided = table_find(base, entry->name) && !table_find(draft, entry->name);
        has_dropped |= entry->is_decided;
    }
    if (has_dropped)
        RUN(replay, replay->dirs[REPLAY_HOST], NULL, "update-ref", "-d", STASH);
    EACH_ITEM (entry, host) {
        if (has_dropped && !entry->is_decided)
            push(replay, entry);
    }
    EACH_ITEM (entry, draft) {
        if (!table_find(base, entry->name) && !table_find(host, entry->name))
            push(replay, entry);
    }
}
