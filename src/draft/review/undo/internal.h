/* The parts of `undo`. Failure is a negative errno value. */
#pragma once

#include "draft/review/draft_session.h"
#include "draft/review/undo/record.h"

/*
 * In the reviews here, `acts` says that a change is real, `holds_other` that a real one below it is
 * no removal, and FATE_CHOSEN that it is left out of the next layer.
 */

/* A directory in which files were only removed. If the other side has replaced it, they agree. */
static inline bool only_removes(const struct change *change)
{
    return side_is_dir(&change->draft) && !change->acts && !change->holds_other;
}

/* marks.c */

/* The marks of mark_add(), for looking up. */
struct marks {
    const char **sorted;
    size_t count;
};

/* `list` must outlast them. */
must_check int marks_sort(struct marks *marks, const struct buffer *list);
/* A NULL `path` matches any. */
bool marks_have(const struct marks *marks, const char *mark, const char *layer, const char *path);
void marks_free(struct marks *marks);

/* source.c */

/*
 * Gives the journal the reverse of the record's steps. Each path that is no longer as the apply
 * left it goes to undo_refuse().
 */
must_check int source_plan(struct journal *journal, const struct record *record, json_t *refusals,
                           struct error *err);
/* Stages and takes those steps. */
must_check int source_restore(struct journal *journal, const struct record *record,
                              struct error *err);
/*
 * Until the commit, a restored file has further names: its temporary one, and those in the state
 * directory. This takes them out of the origins that the record's layers have made since.
 */
must_check int source_recount_links(const struct journal *journal, const struct record *record,
                                    struct error *err);
/* After the commit: lets build tools see that the replaced files have changed once more. */
void source_touch(const struct journal *journal);

/* layers.c */

/* Reads what the session has in its draft now, while the source is as the apply left it. */
must_check int layers_read_later(struct draft_session *session, struct error *err);
/*
 * Once the source is restored: builds successors that have the record's work and the session's
 * later work. Each path that both have changed goes to undo_refuse(). It may set
 * *needs_update; see undo.h.
 */
must_check int layers_build(struct draft_session *session, const struct journal *journal,
                            const struct record *record, json_t *refusals, bool *needs_update,
                            struct error *err);

/* pins.c */

/* Of a record's layer, and of the session's. A `host_dir` of NULL says that there is none. */
struct pins {
    struct pin earlier, later;
    bool keeps_later;
};

void pins_free(struct pins *pins);
#define PINS(name) AUTO(pins_free) struct pins name = {0}
/* `earlier` and `later` are the layers' folders, or negative. */
must_check int pins_choose(struct pins *pins, const struct record *record, int earlier, int later,
                           bool has_later_work);
/* A change to git's state that would come to lie over another HEAD, or NULL. `later` may be NULL.
 */
const struct change *pins_find_stranded(const struct pins *pins, const struct overlay *earlier,
                                        const struct overlay *later);
/*
 * Where the apply merged a file and the later snapshot has the result, makes that the restored
 * file. The work's own version would take the host's edit out of the session's view.
 */
must_check int pins_keep_merges(const struct pins *pins, const char *workspace,
                                struct overlay *earlier, struct error *err);
bool change_is_git_index(const struct change *change);

/* graft.c */

/*
 * Moves the layer `later`, which rebuild_layer() made of `overlay`, onto the layer `top`, which it
 * made of `earlier`. Where both have a file, the later one wins, and gets the earlier origin.
 * `hides_new` says that a snapshot below has the files that the earlier work made.
 */
must_check int graft_layer(const struct overlay *overlay, int later, const struct overlay *earlier,
                           int top, bool hides_new, struct error *err);

/* branches.c */

must_check int branches_check(struct review *review, const struct record *record, json_t *refusals,
                              struct error *err);
/* It may be repeated. */
must_check int branches_remove(struct review *review, const struct record *record,
                               struct error *err);

/* undo.c */

/* Notes a reason to refuse: `path` lies in `dir`. Returns 0 or -ENOMEM. */
must_check int undo_refuse(json_t *refusals, const char *dir, const char *path, const char *why);
