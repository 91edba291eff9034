/*
 * Which snapshot a restored layer lies over. It is the one that it had, unless the session has got
 * another since, as by `update`: going back to the old one would then undo more than was asked. The
 * work of a whole draft does need its own, since that may include commits.
 */
#include "base/path.h"
#include "draft/pin/worktree.h"
#include "draft/review/decide/remainder.h"
#include "draft/review/repository.h"
#include "draft/review/text_merge.h"
#include "draft/review/undo/internal.h"
#include "draft/snapshot/snapshot.h"
#include "draft/status.h"

void pins_free(struct pins *pins)
{
    pin_free(&pins->earlier);
    pin_free(&pins->later);
}

static int read_if_there(int top, struct pin *pin)
{
    int result = top < 0 ? 0 : pin_read(top, FORMAT_PIN, pin);
    return result == -ENOENT ? 0 : result;
}

int pins_choose(struct pins *pins, const struct record *record, int earlier, int later,
                bool has_later_work)
{
    int result = read_if_there(earlier, &pins->earlier) ?: read_if_there(later, &pins->later);
    /* An apply changes the snapshot, but not the serial. */
    bool is_new = pins->later.host_dir && pins->later.serial != pins->earlier.serial;
    bool was_whole = record->action == ACTION_DISCARD && !record->changes;
    pins->keeps_later = is_new && !(was_whole && (pins->earlier.host_dir || !has_later_work));
    return result;
}

static bool fits_record(const struct side *side)
{
    return S_ISREG(side->mode) && side->where != SIDE_LOST && side->size <= FORMAT_CONTENT_MAX;
}

static int keep_merge(struct change *change, const struct roots *later)
{
    if (!change->acts || !change_stays(change) || !fits_record(&change->base) ||
        !fits_record(&change->host) || !fits_record(&change->draft))
        return 0;
    int result = side_same_content(&change->base, &change->host);
    if (result != 0)
        return result < 0 ? result : 0;
    autobuffer struct buffer base = {0}, host = {0}, draft = {0}, merged = {0};
    struct side seen;
    result = side_read(&change->base, &base) ?: side_read(&change->host, &host)
        ?: side_read(&change->draft, &draft) ?: side_below(&seen, later, change->path);
    if (result < 0 || (result = text_merge(&base, &host, &draft, &merged)) <= 0)
        return result;
    const struct side applied = {SIDE_MEMORY, .data = merged.data, .mode = change->draft.mode,
                                 .size = merged.length};
    if ((result = side_same_content(&applied, &seen)) <= 0)
        return result;
    if (!(change->remainder = malloc(sizeof *change->remainder)))
        return -ENOMEM;
    *change->remainder = (struct remainder){.base_of = change,
                                            .base = host,
                                            .base_mode = change->host.mode,
                                            .draft = merged,
                                            .draft_mode = seen.mode};
    host = merged = (struct buffer){0};
    return 0;
}

int pins_keep_merges(const struct pins *pins, const char *workspace, struct overlay *earlier,
                     struct error *err)
{
    const struct pin *pin = &pins->later;
    struct roots later = earlier->roots;
    if (!(later.snapshot = snapshot_open(workspace, pin, source_open_directory(pin->host_dir))))
        return pin_fail(-errno, pin->host_dir, err);
    int result = 0;
    EACH_CHANGE (change, earlier) {
        if (result == 0 && (result = keep_merge(change, &later)) < 0)
            change_fail(change, result, "restore the draft of", err);
    }
    source_free(later.snapshot);
    return result;
}

bool change_is_git_index(const struct change *change)
{
    const char *name = path_name(change->path);
    return change->parent &&
           (draft_is_git_index(change->parent->path, name) ||
            (strcmp(name, "index") == 0 && repository_is_at(change->overlay->manifest.host_dir) &&
             !strstr(change->path, "refs/")));
}

const struct change *pins_find_stranded(const struct pins *pins, const struct overlay *earlier,
                                        const struct overlay *later)
{
    const struct overlay *moving = pins->keeps_later ? earlier : later;
    if (!moving || !pins->earlier.host_dir || !pins->later.host_dir ||
        !worktrees_differ(&pins->earlier.heads, &pins->later.heads))
        return NULL;
    bool is_git_dir = repository_is_at(moving->manifest.host_dir);
    EACH_CHANGE (change, moving) {
        bool is_gits =
            is_git_dir || text_starts_with(change->path, ".git/") || strstr(change->path, "/.git/");
        if (is_gits && change->acts && change_stays(change) && !side_is_dir(&change->draft))
            return change;
    }
    return NULL;
}
