#include "draft/checkpoint/take.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "draft/checkpoint/capture.h"
#include "draft/checkpoint/thin.h"
#include "draft/content.h"
#include "draft/owner.h"
#include "ipc/layout.h"

enum {
    ASKED_MAX = 1000,
    /* Marks of a suspect, besides SUSPECT_*. */
    IS_OPEN_NOW = 4,
};

/*
 * Each round has less to save than the one before. If the session never pauses by itself, its
 * changes are made to wait. A checkpoint that nobody has asked for gives up before that is felt.
 */
static const unsigned pauses_ms[] = {0, 0, 0, 20, 100, 250, 500, 1000};
enum {
    UNNOTICED_ROUNDS = 4
};

struct round {
    struct history *history;
    int drafts;
    struct suspect suspects;
    struct buffer cursors;
    bool is_first;
    bool has_changes, has_unknown;
};

static void round_free(struct round *round)
{
    suspect_free(&round->suspects);
    buffer_free(&round->cursors);
}

#define EACH_RECORD(record, records, length)                                                       \
    for (const char *(record) = (records); (record) < (records) + (length);                        \
         (record) += strlen(record) + 1)

/* A file that stays open is saved in the first round, and again by the next checkpoint. */
static int add_layer(void *context, const struct change_cursor *cursor, const char *records,
                     size_t length, bool is_known)
{
    struct round *round = context;
    buffer_append(&round->cursors, cursor, sizeof *cursor);
    struct suspect *layer = suspect_add(&round->suspects, cursor->layer);
    AUTO(suspect_free) struct suspect open_now = {0};
    if (!layer || round->cursors.failed)
        return -ENOMEM;
    layer->marks |= is_known ? 0 : SUSPECT_DEEP;
    round->has_unknown |= !is_known;
    EACH_RECORD (record, records, length) {
        struct suspect *open =
            *record == CHANGE_IS_OPEN ? suspect_add(&open_now, record + 1) : NULL;
        if (open)
            open->marks = IS_OPEN_NOW;
    }
    EACH_RECORD (record, records, length) {
        bool is_open = *record == CHANGE_IS_OPEN || *record == CHANGE_WAS_OPEN;
        const struct suspect *open = is_open ? suspect_add(&open_now, record + 1) : NULL;
        if (open && open->marks && !round->is_first)
            continue;
        struct suspect *suspect = suspect_add(layer, record + 1);
        if (!suspect)
            return -ENOMEM;
        suspect->marks |= is_open ? SUSPECT_OPEN : *record == CHANGE_DEEP ? SUSPECT_DEEP : 0;
        round->has_changes = true;
    }
    return 0;
}

/* A deferred directory is saved as the listing that it names, which may lie only in its layer. */
static int adopt_packs(const struct round *round, const char *layer)
{
    autofree char *path = content_join(layer, FORMAT_PACKS);
    autodir struct dir list = dir_open(round->drafts, path);
    EACH_DIR_ENTRY (entry, &list) {
        if (linkat(list.fd, entry->d_name, round->history->packs.dir, entry->d_name, 0) < 0 &&
            errno != EEXIST)
            return -errno;
    }
    return content_is_gone(list.error) ? 0 : list.error;
}

/* The daemon says nothing of a layer that the session may not use at present. */
static int add_unserved_layers(struct round *round)
{
    autodir struct dir list = dir_open(round->drafts, "");
    EACH_DIR_ENTRY (entry, &list) {
        const struct change_cursor *cursors = (const struct change_cursor *)round->cursors.data;
        size_t i = round->cursors.length / sizeof *cursors;
        while (i > 0 && strcmp(cursors[i - 1].layer, entry->d_name) != 0)
            i--;
        struct suspect *layer = suspect_add(&round->suspects, entry->d_name);
        if (!layer)
            return -ENOMEM;
        layer->marks |= i == 0 && round->is_first ? SUSPECT_DEEP : 0;
        int result = layer->marks & SUSPECT_DEEP ? adopt_packs(round, entry->d_name) : 0;
        if (result < 0)
            return result;
    }
    return list.error;
}

/* The daemon has no such session if its profile or a source is gone. Nothing can write then. */
static int unless_unserved(int result)
{
    return result == -ENOENT ? 0 : result;
}

static struct changes_query query_for(const struct history *history, const struct buffer *cursors)
{
    return (struct changes_query){history->session, (const struct change_cursor *)cursors->data,
                                  cursors->length / sizeof(struct change_cursor)};
}

/* The draft as far as it has been read. */
struct reading {
    struct saved root;
    json_t *state;
    struct buffer cursors;
    bool is_whole; /* it is as it was at one moment */
};

static void reading_free(struct reading *reading)
{
    json_decref(reading->state);
    buffer_free(&reading->cursors);
}

static int save_round(struct round *round, struct draft_capture *capture, struct reading *reading,
                      struct error *err)
{
    int result = add_unserved_layers(round);
    if (result < 0)
        return error_system(err, result, "cannot read the draft");
    result = capture_draft(capture, round->drafts, &round->suspects, &reading->root, err);
    if (result == -EACCES && owner_override_modes())
        result = capture_draft(capture, round->drafts, &round->suspects, &reading->root, err);
    if (result < 0)
        return result;
    buffer_free(&reading->cursors);
    reading->cursors = round->cursors;
    round->cursors = (struct buffer){0};
    autojson json_t *earlier = reading->state;
    reading->state = history_make_state(round->history, earlier, &reading->root, err);
    return reading->state ? 0 : error_value(err->number);
}

/* Moves whenever a layer gets another pin, which no log tells. */
static uint64_t stamp_pins(int drafts)
{
    uint64_t stamp = 0;
    autodir struct dir list = dir_open(drafts, "");
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *path = content_join(entry->d_name, FORMAT_PIN);
        struct stat st;
        stamp += path && fstatat(drafts, path, &st, 0) == 0 ? st.st_ino + time_ns(st.st_ctim) : 0;
    }
    return stamp;
}

/*
 * The last round also shows that no other command has replaced a layer or a pin, and so perhaps
 * removed a snapshot, before the state kept that.
 */
static int read_draft(struct history *history, struct daemon_client *daemon,
                      const struct taking *taking, struct reading *reading, struct error *err)
{
    autofree char *dir = layout_session(history->workspace, history->session, "draft");
    autoclose int drafts = dir ? open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (drafts < 0)
        return error_system(err, errno, "cannot open %s", dir);
    bool is_wanted = taking->is_needed || strcmp(taking->when, WHEN_ASKED) == 0;
    size_t rounds = is_wanted ? ARRAY_SIZE(pauses_ms) : UNNOTICED_ROUNDS;
    struct draft_capture capture = {&history->packs, taking->progress};
    bool was_paused = false;
    uint64_t pins = 0;
    for (size_t i = 0;; i++) {
        AUTO(round_free) struct round round = {history, drafts, .is_first = i == 0};
        struct changes_query query = query_for(history, &reading->cursors);
        query.pause_ms = i < rounds && !was_paused ? pauses_ms[i] : 0;
        query.is_freezer = taking->is_freezer;
        query.is_unused = taking->is_unused;
        int64_t deadline = clock_monotonic_ms() + query.pause_ms;
        int result = unless_unserved(daemon_read_changes(daemon, &query, add_layer, &round, err));
        uint64_t last_pins = pins;
        pins = stamp_pins(drafts);
        reading->is_whole =
            i > 0 && pins == last_pins && !round.has_unknown && (was_paused || !round.has_changes);
        if (result < 0 || reading->is_whole || i == rounds)
            return result;
        if ((result = save_round(&round, &capture, reading, err)) < 0)
            return result;
        was_paused = clock_monotonic_ms() < deadline;
    }
}

int checkpoint_check_name(const struct history *history, const char *name, struct error *err)
{
    if (name && (!text_is_name(name) || !name[strspn(name, "0123456789")]))
        return error_code(err, "invalid_request",
                          "a checkpoint's name is " NAME_RULE " and is no number, unlike \"%.80s\"",
                          name);
    const json_t *other = name ? history_find(history, name) : NULL;
    if (other)
        return error_code(err, "invalid_request",
                          "checkpoint %" JSON_INTEGER_FORMAT " has the name %s already",
                          json_get_integer(other, "number"), name);
    if (history_count(history, false) >= ASKED_MAX)
        return error_code(err, "limit_exceeded",
                          "the session has %d checkpoints that were asked for; remove some with "
                          "sbxfs checkpoints --remove",
                          ASKED_MAX);
    return 0;
}

static int add_item(struct history *history, const struct taking *taking,
                    const struct reading *reading, struct error *err)
{
    const json_t *current = history_current(history);
    struct saved old = history_root(current);
    struct difference difference;
    int result = capture_compare(&history->packs, &old, &reading->root, &difference);
    if (result < 0)
        return error_system(err, result, "cannot read the checkpoints in %s", history->path);
    if (current && !difference.exists && strcmp(taking->when, WHEN_ASKED) != 0)
        return 0;
    json_t *item = json_pack("{ss? ss sO? sI}", "name", taking->name, "when", taking->when,
                             "command", taking->command, "files", (json_int_t)difference.files);
    if (json_object_update(item, reading->state) < 0)
        json_decref(steal_pointer(&item));
    return history_add(history, item) ? 0 : error_set(err, ENOMEM, "out of memory");
}

static int refuse_for_limit(const struct draft_activity *space, struct error *err)
{
    return ERROR_WITH(err, EDQUOT, "limit_exceeded",
                      "a checkpoint does not fit into the session's disk limit of %" PRIu64
                      " bytes, of which %" PRIu64 " are left",
                      space->disk_limit, space->disk_left);
}

/* An automatic checkpoint leaves half of the free space to the programs that are running. */
static void set_room(struct history *history, const struct taking *taking,
                     const struct draft_activity *space)
{
    struct statvfs disk;
    if (taking->is_needed)
        return;
    if (space->disk_limit)
        history->packs.room = space->disk_left;
    if (strcmp(taking->when, WHEN_ASKED) != 0 && fstatvfs(history->dir, &disk) == 0)
        history->packs.disk_room = (uint64_t)disk.f_bavail * disk.f_frsize / 2;
}

/* Returns 1 if the stored list has dropped something, and sets *growth for thin_charge(). */
static int store(struct history *history, struct daemon_client *daemon, const struct taking *taking,
                 const struct draft_activity *space, struct reading *reading, int64_t *growth,
                 struct error *err)
{
    set_room(history, taking, space);
    bool has_own_head =
        !extent_equal(reading->root.content, history_root(history_current(history)).content);
    int result = read_draft(history, daemon, taking, reading, err);
    if (result == -EDQUOT && space->disk_limit)
        return refuse_for_limit(space, err);
    /* Without a checkpoint too, so that the next attempt need not read the same files again. */
    if (result == 0 && history_set_head(history, reading->state, &reading->cursors) < 0)
        return error_set(err, ENOMEM, "out of memory");
    if (result == 0 && reading->is_whole)
        result = add_item(history, taking, reading, err);
    if (result == 0 && space->disk_limit && strcmp(taking->when, WHEN_ASKED) == 0)
        result = thin_charge_due(history, growth, err);
    if (result == 0 && *growth > (int64_t)space->disk_left)
        return refuse_for_limit(space, err);
    bool has_thinned = result == 0 && !taking->is_needed && thin_by_count(history);
    return result ?: history_save(history, err) ?: has_thinned || has_own_head;
}

static int tell_daemon(struct history *history, struct daemon_client *daemon,
                       const struct buffer *cursors, int64_t growth, struct error *err)
{
    struct changes_query query = query_for(history, cursors);
    return thin_charge(history, growth, err)
               ?: unless_unserved(daemon_forget_changes(daemon, &query, growth, err));
}

int checkpoint_take(struct history *history, struct daemon_client *daemon,
                    const struct taking *taking, struct error *err)
{
    struct draft_activity space = {0};
    int result = unless_unserved(daemon_draft_activity(daemon, history->session, &space, err));
    if (result == 0 && strcmp(taking->when, WHEN_ASKED) == 0)
        result = checkpoint_check_name(history, taking->name, err);
    if (result == 0 && history_has_leftovers(history))
        result = thin_sweep(history, err);
    if (result < 0 || (result = history_begin_change(history, err)) < 0)
        return result;
    json_t *head = json_object_get(history->list, "head");
    AUTO(reading_free) struct reading reading = {history_root(head), json_incref(head)};
    history_get_cursors(history, &reading.cursors);
    int64_t growth = 0;
    result = store(history, daemon, taking, &space, &reading, &growth, err);

    /* The checkpoint is there or not by now, whatever becomes of the rest. */
    struct error trouble;
    int tidied = result != 0 ? thin_sweep(history, &trouble) : 0;
    if (result == 0)
        history_end_change(history);
    if (result >= 0 && tidied == 0)
        tidied = tell_daemon(history, daemon, &reading.cursors, growth, &trouble);
    if (tidied == 0 && space.disk_limit && !taking->is_needed && (result >= 0 || result == -EDQUOT))
        tidied =
            thin_to_fit(history, space.disk_left - (result < 0 ? 0 : (uint64_t)growth), &trouble);
    if (tidied < 0)
        report("%s", trouble.message);
    if (result >= 0 && !reading.is_whole)
        return ERROR_WITH(err, EAGAIN, "unavailable",
                          "the session changes its draft faster than a checkpoint can follow; "
                          "try again");
    return result < 0 ? result : 0;
}

int checkpoint_remove(struct history *history, struct daemon_client *daemon, const json_t *item,
                      struct error *err)
{
    json_t *items = history_items(history);
    for (size_t i = json_array_size(items); i-- > 0;) {
        if (json_array_get(items, i) == item)
            json_array_remove(items, i);
    }
    int64_t growth = 0;
    int result = history_begin_change(history, err) ?: history_save(history, err)
                     ?: thin_sweep(history, err) ?: thin_charge_due(history, &growth, err);
    return result
               ?: tell_daemon(history, daemon, &(struct buffer){0}, growth < 0 ? growth : 0, err);
}
