/*
 * A session's list of checkpoints, and the folder that holds them; sbxfs-drafts(7) describes it.
 * The list is one file that is replaced as a whole, after all that it refers to is on the disk.
 */
#pragma once

#include "base/json.h"
#include "draft/checkpoint/saved.h"
#include "ipc/draft_changes.h"

#define HISTORY_LIST "list"
#define HISTORY_PACKS "packs"
#define HISTORY_PINS "pins" /* a folder with a FORMAT_PIN for each snapshot that is needed */

/* The occasion of a checkpoint. All but the first are automatic, and relate to its command. */
#define WHEN_ASKED "asked"
#define WHEN_BEFORE "before"
#define WHEN_DURING "during"
#define WHEN_AFTER "after"

enum {
    HISTORY_VERSION = 1
};

struct history {
    const char *workspace;
    uint64_t session;
    char *path;
    int dir, lock;
    struct packs packs;
    /*
     * {"version", "next", "current", "head", "items"}. An item has "number", "name", "time_ms",
     * "when", "command" and "files", and is a state, as "head" is: that has "root", "uses" and
     * "pins". "head" is the draft as it was read last, up to its "cursors". "current" is the number
     * of the checkpoint that the draft was equal to last.
     */
    json_t *list;
};

void history_close(struct history *history);
#define HISTORY(name)                                                                              \
    AUTO(history_close) struct history name = {.dir = -1, .lock = -1, .packs.dir = -1}

/*
 * Waits for the lock, which whoever changes the folder or reads its packs holds. The workspace's
 * review lock comes before it. Without `make`, a session that has no such folder is -ENOENT.
 */
must_check int history_open(struct history *history, const char *workspace, uint64_t session,
                            bool make, struct error *err);
/* Makes and opens one in the folder `session_dir`, which is no session's yet. */
must_check int history_open_new(struct history *history, const char *session_dir,
                                struct error *err);
/* The items as a caller may see them, oldest first. It needs no lock. */
json_t *history_list(const char *workspace, uint64_t session, struct error *err);
/* Whether the folder `dir` has a checkpoint that is not automatic, or cannot be read. */
bool history_has_asked(const char *dir);
json_t *history_describe(const struct history *history, const json_t *item);

static inline json_t *history_items(const struct history *history)
{
    return json_object_get(history->list, "items");
}

/* These give an item of the list, or NULL. The first takes a number or a name. */
json_t *history_find(const struct history *history, const char *text);
json_t *history_current(const struct history *history);
/* Appends `item`, which it takes over, with the next number and the time, and makes it current. */
json_t *history_add(struct history *history, json_t *item);
bool history_is_automatic(const json_t *item);
size_t history_count(const struct history *history, bool automatic);

/* The folder of the layers in a state. For NULL, an empty one. */
struct saved history_root(const json_t *state);
/* Its counts for draft/checkpoint/needed.h. */
struct extent history_uses(const json_t *state);
/* The state with that root, from any `earlier` one or NULL. Its snapshots are kept from now on. */
json_t *history_make_state(struct history *history, const json_t *earlier, const struct saved *root,
                           struct error *err);
/* Appends the head's cursors, as struct change_cursor. */
void history_get_cursors(const struct history *history, struct buffer *cursors);
must_check int history_set_head(struct history *history, const json_t *state,
                                const struct buffer *cursors);

/*
 * Call before writing a pack, or dropping an item. Should the process die before
 * history_end_change(), the next one removes what no checkpoint needs.
 */
must_check int history_begin_change(struct history *history, struct error *err);
void history_end_change(struct history *history);
/* Whether the last change did not end. */
bool history_has_leftovers(const struct history *history);
/* Stores the list, after the packs that were written. */
must_check int history_save(struct history *history, struct error *err);
/* Goes back to the list that is stored. */
must_check int history_reload(struct history *history, struct error *err);
