#include "draft/update/update.h"

#include <inttypes.h>
#include <utlist.h>

#include "draft/checkpoint/take.h"
#include "draft/content.h"
#include "draft/owner.h"
#include "draft/pin/pin.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/audit_note.h"
#include "draft/review/repository.h"
#include "draft/review/requester.h"
#include "draft/snapshot/collect.h"
#include "draft/snapshot/snapshot.h"
#include "draft/update/internal.h"
#include "ipc/layout.h"
#include "ipc/review_program.h"

#define ACTION "update"
#define MARK DRAFT_SCRATCH "/.update"

static void update_free(struct update *update)
{
    repos_free(update);
    while (update->layers) {
        autofree struct update_layer *layer = update->layers;
        update->layers = layer->next;
        pin_free(&layer->pin);
        source_free(layer->sides[REPLAY_DRAFT]);
        source_free(layer->successor);
    }
    review_close(update->review);
    buffer_free(&update->answer);
    free(update->scratch);
}

static int open_layers(struct update *update, size_t *count, struct error *err)
{
    struct review *review = update->review;
    /* For held layers this only waits for a pin that is under way, or completes one that was. */
    int result = pin_session(update->pinner, PIN_FOLLOW, "", NULL, err) ?: review_open(review, err);
    EACH_OVERLAY (overlay, review) {
        struct update_layer *layer = calloc(1, sizeof *layer);
        if (!layer)
            return error_set(err, ENOMEM, "out of memory");
        layer->overlay = overlay;
        LL_APPEND(update->layers, layer);
        ++*count;
    }
    return result;
}

/* Sets each layer's `pin`. */
static int capture_sources(struct update *update, size_t count, struct error *err)
{
    autofree struct capture *captures = calloc(count, sizeof *captures);
    if (!captures)
        return error_set(err, ENOMEM, "out of memory");
    struct capture *each = captures;
    EACH_LAYER (layer, update) {
        const struct overlay *overlay = layer->overlay;
        bool is_empty = content_is_empty(overlay->roots.folders.tree);
        *each++ = (struct capture){&overlay->manifest, &overlay->pin,
                                   is_empty ? KEEP_NOTHING : KEEP_OBJECTS};
    }
    int result = pin_capture(update->pinner, captures, count, err);
    each = captures;
    EACH_LAYER (layer, update) {
        layer->pin = each++->pin;
        if (!batch_ref_equal(layer->pin.root, layer->overlay->pin.root))
            update->report->outcome = UPDATE_DONE;
    }
    return result;
}

/* From here on, the review takes the new snapshot for the host. */
static int open_sides(struct update *update, struct update_layer *layer, struct error *err)
{
    const struct review *review = update->review;
    struct roots *roots = &layer->overlay->roots;
    if (!(roots->host = snapshot_open(review->workspace, &layer->pin, roots->host)))
        return pin_fail(-errno, layer->pin.host_dir, err);
    autofree char *dir =
        layout_draft(review->workspace, review->id, layer->overlay->manifest.mount_path);
    layer->sides[REPLAY_BASE] = roots->snapshot;
    layer->sides[REPLAY_HOST] = roots->host;
    layer->sides[REPLAY_DRAFT] = successor_open_layer(update, layer->overlay, dir, err);
    return layer->sides[REPLAY_DRAFT] ? 0 : error_value(err->number);
}

static int check_conflicts(const struct update *update, struct error *err)
{
    return !json_array_size(update->report->conflicts)
               ? 0
               : requester_refuse(
                     err, ECANCELED, "draft_conflict",
                     "nothing was updated; resolve that in session %s or on the host, and "
                     "try again",
                     update->review->session);
}

static int merge(struct update *update, struct error *err)
{
    int result = 0;
    update->options->show_step("reading the draft");
    EACH_LAYER (layer, update)
        result = result ?: open_sides(update, layer, err);
    result = result ?: review_scan(update->review, err) ?: repository_assign(update->review, err);
    result = result ?: repos_find(update, err) ?: check_conflicts(update, err);
    if (result < 0)
        return result;
    update->options->show_step(update->repos ? "replaying commits" : "merging files");
    if ((result = request_replay(update, err) ?: answer_note_conflicts(update, err)) > 0)
        result = request_replay(update, err);
    if ((result = result ?: answer_read(update, err)) < 0)
        return result;
    update->options->show_step("merging files");
    return files_merge(update, err) ?: check_conflicts(update, err);
}

static int build(struct update *update, struct error *err)
{
    int result = 0;
    update->options->show_step("writing the draft");
    EACH_LAYER (layer, update)
        result = result ?: successor_build(update, layer, err);
    result = result ?: answer_write(update, err);
    EACH_LAYER (layer, update)
        result = result ?: successor_finish(update, layer, err);
    /* Snapshots that earlier updates have left behind. The daemon still reads the old one. */
    struct error trouble;
    if (result == 0 &&
        snapshot_collect(update->review->workspace, &(struct snapshot_collection){0}, &trouble) < 0)
        report("%s", trouble.message);
    return result;
}

/* Leaves the outcome at UPDATE_DONE if there is something to commit. */
static int prepare(struct update *update, struct error *err)
{
    size_t count = 0;
    int result = open_layers(update, &count, err);
    if (result < 0 || !count)
        return result;
    update->report->outcome = UPDATE_CURRENT;
    update->options->show_step("taking a snapshot");
    result = capture_sources(update, count, err);
    return result < 0 || update->report->outcome != UPDATE_DONE ? result : merge(update, err);
}

static int attempt(struct draft_session *session, struct update start, struct error *err)
{
    AUTO(update_free) struct update update = start;
    const struct review *review = update.review;
    struct update_report *report = update.report;
    *report =
        (struct update_report){.checkpoint = report->checkpoint, .conflicts = report->conflicts};
    json_array_clear(report->conflicts);
    autofree char *mark = layout_session(review->workspace, review->id, MARK);
    if (!mark || !(update.scratch = layout_session(review->workspace, review->id, DRAFT_SCRATCH)))
        return error_set(err, ENOMEM, "out of memory");
    autojournal struct journal journal = {0};
    int result = transaction_begin(&journal, review, err);
    if (result < 0)
        return result;
    result = mkdir(mark, 0700) < 0
                 ? error_system(err, errno, "cannot write in %s", review->workspace)
                 : prepare(&update, err);
    bool began = result == 0 && report->outcome == UPDATE_DONE &&
                 (result = audit_note_begin(session, ACTION, NULL, err)) == 0;
    if (began)
        result = build(&update, err) ?: transaction_commit_built(&journal, err);
    struct error trouble;
    if (transaction_finish_or_undo(&journal, &trouble) < 0)
        return error_set(err, EIO, "%s; the next sbxfs command will try again", trouble.message);
    if (began && result == 0)
        audit_note_add(session->client, review->session, ACTION,
                       "finished; files merged: %" PRIu64 ", commits replayed: %" PRIu64
                       ", dropped: %" PRIu64,
                       report->merged, report->replayed, report->dropped);
    else if (began)
        audit_note_add(session->client, review->session, ACTION, "undone: %s", err->message);
    return result;
}

/* It adds one only if the draft differs from its last. */
static int take_checkpoint(const struct review *review, json_int_t *number, struct error *err)
{
    HISTORY(history);
    autojson json_t *command = json_pack("[ss]", "sbxfs", ACTION);
    const struct taking taking = {WHEN_BEFORE, NULL, command, .is_freezer = true,
                                  .is_needed = true};
    int result = history_open(&history, review->workspace, review->id, true, err);
    struct daemon_client *daemon = result < 0 ? NULL : daemon_connect(review->workspace, err);
    result = daemon ? checkpoint_take(&history, daemon, &taking, err) : error_value(err->number);
    daemon_disconnect(daemon);
    if (result == 0)
        *number = json_get_integer(history_current(&history), "number");
    return result;
}

bool update_is_unfinished(const char *workspace, uint64_t session)
{
    autofree char *mark = layout_session(workspace, session, MARK);
    return mark && access(mark, F_OK) == 0;
}

int update_draft(struct draft_session *session, const struct update_options *options,
                 struct update_report *outcome, struct error *err)
{
    struct review *review = &session->review;
    review->is_of_pins = true;
    int result = review_open(review, err);
    bool is_pinned = review->overlays;
    review_close(review);
    if (result < 0 || !is_pinned)
        return result;
    options->show_step("taking a checkpoint");
    PINNER(pinner);
    result = pinner_open(&pinner, review->workspace, session->stored, err)
                 ?: take_checkpoint(review, &outcome->checkpoint, err);
    if (result < 0)
        return result;
    pinner.progress = options->show_copies;
    struct update start = {review, options, outcome, &pinner};
    /* The session's user must be able to enter the directories that this makes. */
    mode_t mask = umask(022);
    result = attempt(session, start, err);
    if (result == -EACCES && owner_override_modes())
        result = attempt(session, start, err);
    umask(mask);
    return result;
}
