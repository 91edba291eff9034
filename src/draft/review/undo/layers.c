/*
 * The draft's half of an `undo`. A layer that was taken whole comes back as it was, if the session
 * has not worked there since. Otherwise the changes that were taken are built into a new layer, and
 * what the session has now is grafted onto that.
 */
#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/review/apply/rebuild.h"
#include "draft/review/apply/steps.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/undo/internal.h"

struct restoring {
    struct review earlier; /* of the record's layers */
    struct review *later;
    const struct record *record;
    struct marks marks;
    int layers, scratch;
    json_t *refusals;
    bool *needs_update;
};

static void restoring_free(struct restoring *restoring)
{
    review_close(&restoring->earlier);
    marks_free(&restoring->marks);
    close_fd(&restoring->layers);
    close_fd(&restoring->scratch);
}

static struct judge *find_judge(struct review *review, struct error *err)
{
    struct review *later = container_of(review, struct restoring, earlier)->later;
    return later->find_judge(later, err);
}

static int scan(struct review *review, const struct marks *marks, struct error *err)
{
    review_close(review);
    int result = review_open(review, err) ?: review_scan(review, err);
    if (result < 0)
        return result;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            bool is_left_out = marks && marks_have(marks, MARK_STAYED, overlay->name, change->path);
            int real = is_left_out ? 0 : change_is_real(change);
            if (real < 0)
                return change_fail(change, real, "compare", err);
            change->fate = is_left_out ? FATE_CHOSEN : FATE_UNCHOSEN;
            change->acts = real;
        }
        EACH_CHANGE_BACKWARDS (change, overlay) {
            if (!change->parent)
                continue;
            change->parent->has_acting_child |= change->acts || change->has_acting_child;
            change->parent->holds_other |=
                change->holds_other || (change->acts && side_exists(&change->draft));
        }
    }
    return 0;
}

int layers_read_later(struct draft_session *session, struct error *err)
{
    struct review *review = &session->review;
    int result = scan(review, NULL, err) ?: rebuild_prepare(review, err);
    return result > 0 ? scan(review, NULL, err) : result;
}

static int read_earlier(struct restoring *restoring, const struct journal *journal,
                        struct error *err)
{
    struct review *review = &restoring->earlier;
    int result = scan(review, &restoring->marks, err) ?: rebuild_prepare(review, err);
    return result > 0 ? source_recount_links(journal, restoring->record, err)
                            ?: scan(review, &restoring->marks, err)
                      : result;
}

static struct overlay *find_overlay(const struct review *review, const char *name)
{
    struct overlay *overlay = review->overlays;
    while (overlay && strcmp(overlay->name, name) != 0)
        overlay = overlay->next;
    return overlay;
}

static bool has_work(const struct change *change)
{
    return change->acts || change->has_acting_child;
}

static bool has_later_work(const struct restoring *restoring, const char *name)
{
    const struct overlay *later = find_overlay(restoring->later, name);
    return later && has_work(later->changes);
}

/* Reads what the record's layer `name`, and the session's, say of themselves. */
static int read_pins(const struct restoring *restoring, const char *name, struct pins *pins,
                     struct error *err)
{
    const struct record *record = restoring->record;
    autofree char *folder = review_folder(restoring->later);
    autofree char *dir = folder ? path_join(folder, name) : NULL;
    autoclose int now = dir ? open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    autoclose int then = file_open_beneath(restoring->layers, name, O_PATH | O_DIRECTORY, 0, 0);
    AUTO(manifest_free) struct manifest old = {0}, new = {0};
    int result = manifest_read(then, record->dir, &old, err);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (now >= 0 && manifest_read(now, dir, &new, NULL) == 0 &&
        strcmp(old.host_dir, new.host_dir) != 0)
        return error_set(err, EINVAL, "the work was a draft of %s, but the source of %s is now %s",
                         old.host_dir, old.mount_path, new.host_dir);
    result = pins_choose(pins, record, then, now, has_later_work(restoring, name));
    return result < 0 ? pin_fail(result, old.host_dir, err) : 0;
}

static int restore_whole_layers(const struct restoring *restoring, struct error *err)
{
    autodir struct dir list = dir_open_sorted(restoring->layers, ".");
    EACH_DIR_ENTRY (entry, &list) {
        const char *name = entry->d_name;
        PINS(pins);
        int result = read_pins(restoring, name, &pins, err);
        if (result < 0)
            return result;
        if (pins.keeps_later || has_later_work(restoring, name) ||
            marks_have(&restoring->marks, MARK_STAYED, name, NULL))
            continue;
        if ((result = steps_move(restoring->layers, name, restoring->scratch, name)) < 0)
            return error_system(err, result, "cannot restore the draft from %s",
                                restoring->record->dir);
    }
    return list.error ? error_system(err, list.error, "cannot read %s", restoring->record->dir) : 0;
}

/* Whether it is still what a review left of a file from which it dropped hunks. */
static bool is_remainder(const struct restoring *restoring, const struct change *later)
{
    if (restoring->record->action != ACTION_APPLY || !S_ISREG(later->draft.mode))
        return false;
    autoclose int fd = side_open(&later->draft, O_RDONLY);
    return fd >= 0 && marks_have(&restoring->marks, mark_of_content(checksum_file(fd)).text,
                                 later->overlay->name, later->path);
}

/*
 * After an apply the session went on from what it had, so its later version wins. After a discard
 * it went on from the host's version, and then neither has the other's work. Another session may
 * never have seen what was applied, so the same holds for that.
 */
static int reconcile(const struct restoring *restoring, struct change *earlier,
                     struct change *later)
{
    bool is_discard =
        restoring->record->action == ACTION_DISCARD ||
        restoring->record->id != restoring->later->id ||
        marks_have(&restoring->marks, MARK_DROPPED, later->overlay->name, later->path);
    if (!has_work(earlier)) {
        if (change_is_candidate(later))
            earlier->fate = FATE_CHOSEN;
        return 0;
    }
    if (!has_work(later) ||
        (is_discard && (change_is_git_index(later) || is_remainder(restoring, later)))) {
        later->fate = FATE_CHOSEN;
        return 0;
    }
    if (!is_discard || only_removes(earlier) || only_removes(later) ||
        (side_is_dir(&earlier->draft) && side_is_dir(&later->draft)))
        return 0;
    int same = side_same(&earlier->draft, &later->draft);
    return same < 0 ? same
           : same   ? 0
                  : undo_refuse(restoring->refusals, later->overlay->manifest.host_dir, later->path,
                                "changed in the draft since");
}

/* Files that were only touched must not bring back a directory that the other side has removed. */
static void drop_idle_content(struct overlay *overlay, const struct overlay *other)
{
    const struct change *gone = NULL;
    EACH_CHANGE (change, overlay) {
        const struct change *twin = overlay_find(other, change->path);
        if (gone && path_below(change->path, gone->path))
            change->fate = FATE_CHOSEN;
        else
            gone = twin && twin->acts && !side_is_dir(&twin->draft) && !has_work(change) ? change
                                                                                         : NULL;
    }
}

static int reconcile_layers(const struct restoring *restoring, struct overlay *earlier,
                            struct overlay *later, struct error *err)
{
    EACH_CHANGE (change, later) {
        struct change *twin = overlay_find(earlier, change->path);
        int result = twin ? reconcile(restoring, twin, change) : 0;
        if (result < 0)
            return change_fail(change, result, "compare", err);
    }
    drop_idle_content(earlier, later);
    drop_idle_content(later, earlier);
    return 0;
}

/* Returns the folder. That of a later layer has a name with a dot. */
static int build_in(const struct restoring *restoring, const char *name,
                    const struct overlay *overlay, struct error *err)
{
    if (!name || mkdirat(restoring->scratch, name, 0700) < 0)
        return change_fail(overlay->changes, errno, "restore the draft of", err);
    autoclose int top = file_open_beneath(restoring->scratch, name, O_PATH | O_DIRECTORY, 0, 0);
    if (top < 0)
        return change_fail(overlay->changes, top, "restore the draft of", err);
    const struct review *review = *name == '.' ? restoring->later : &restoring->earlier;
    return rebuild_layer(review, overlay, top, err) ?: steal_fd(&top);
}

static bool keeps_any(const struct overlay *overlay)
{
    EACH_CHANGE (change, overlay) {
        if (change_stays(change))
            return true;
    }
    return false;
}

static int build_both(const struct restoring *restoring, const struct overlay *earlier,
                      const struct overlay *later, const struct pins *pins, struct error *err)
{
    autoclose int top = build_in(restoring, earlier->name, earlier, err);
    if (top < 0)
        return top;
    const struct manifest *manifest = &earlier->manifest;
    int result = pins->keeps_later
                     ? pin_write(top, FORMAT_PIN, &pins->later)
                           ?: manifest_write(top, manifest->mount_path, manifest->host_dir)
                     : 0;
    if (result < 0)
        return change_fail(earlier->changes, result, "restore the draft of", err);
    if (!later || !keeps_any(later))
        return 0;
    autofree char *name = text_format(".%s", later->name);
    autoclose int graft = build_in(restoring, name, later, err);
    return graft < 0 ? graft : graft_layer(later, graft, earlier, top, pins->keeps_later, err);
}

static int join(const struct restoring *restoring, struct overlay *earlier, struct error *err)
{
    struct overlay *later = find_overlay(restoring->later, earlier->name);
    PINS(pins);
    int result = read_pins(restoring, earlier->name, &pins, err)
                     ?: later ? reconcile_layers(restoring, earlier, later, err)
                              : 0;
    const struct change *stranded = result == 0 ? pins_find_stranded(&pins, earlier, later) : NULL;
    if (stranded &&
        undo_refuse(restoring->refusals, earlier->manifest.host_dir, stranded->path,
                    "git in the draft has been used on another commit of the host since") < 0)
        return change_fail(stranded, ENOMEM, "compare", err);
    if (result < 0 || json_array_size(restoring->refusals) || !keeps_any(earlier))
        return result;
    if (pins.keeps_later && restoring->record->action == ACTION_APPLY) {
        *restoring->needs_update |= pins.later.is_fixed;
        result = pins_keep_merges(&pins, restoring->later->workspace, earlier, err);
    }
    return result ?: build_both(restoring, earlier, later, &pins, err);
}

int layers_build(struct draft_session *session, const struct journal *journal,
                 const struct record *record, json_t *refusals, bool *needs_update,
                 struct error *err)
{
    struct review *later = &session->review;
    autofree char *folder = path_join(record->dir, RECORD_LAYERS);
    AUTO(restoring_free)
    struct restoring restoring = {
        {later->workspace, later->session, later->id, find_judge, .folder = folder},
        later,
        record,
        .layers = -1,
        .scratch = transaction_open_scratch(journal, err),
        .refusals = refusals,
        .needs_update = needs_update};
    if (restoring.scratch < 0)
        return restoring.scratch;
    if (!folder || marks_sort(&restoring.marks, &record->marks) < 0 ||
        (restoring.layers = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_system(err, errno, "cannot open the undo record %s", record->dir);
    int result = restore_whole_layers(&restoring, err) ?: read_earlier(&restoring, journal, err);
    EACH_OVERLAY (overlay, &restoring.earlier)
        result = result ?: join(&restoring, overlay, err);
    return result;
}
