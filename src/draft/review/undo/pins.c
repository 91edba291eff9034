/*
 * Which snapshot a restored layer lies over. It is the one that it had, unless the session has got
 * another since, as by `update`: going back to the old one would then undo more than was asked. The
 * work of a whole draft does need its own, since that may include commits.
 */
#include "base/path.h"
#include "draft/pin/worktree.h"
#include "draft/review/repository.h"
#include "draft/review/undo/internal.h"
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
