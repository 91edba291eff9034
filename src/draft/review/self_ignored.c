/* New directories whose own .gitignore ignores all in them, as tools make for their caches. */
#include "base/path.h"
#include "draft/review/review.h"

enum {
    IGNORE_FILE_MAX = 64 << 10
};

/* With an exception, as in "*" and "!.gitignore", something in the directory is meant to be kept.
 */
static bool ignores_all(const struct side *file)
{
    autobuffer struct buffer text = {0};
    if (!S_ISREG(file->mode) || file->size > IGNORE_FILE_MAX || side_read(file, &text) < 0)
        return false;
    bool all = false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        size_t length = strlen(line);
        while (length > 0 && strchr(" \r", line[length - 1]))
            line[--length] = '\0';
        if (*line == '!')
            return false;
        line += *line == '/';
        all |= strcmp(line, "*") == 0 || strcmp(line, "**") == 0;
    }
    return all;
}

static struct change *next_below(const struct change *change, const struct change *dir)
{
    struct change *next = change->hh.next;
    return next && path_below(next->path, dir->path) ? next : NULL;
}

/* Leaving out a file that the session moved there would look like its removal. */
static bool holds_only_new_files(const struct change *dir)
{
    for (const struct change *each = dir; each; each = next_below(each, dir)) {
        if (change_is_candidate(each) && (!change_is_new(each) || change_is_moved(each)))
            return false;
    }
    return true;
}

void self_ignored_mark(struct overlay *overlay)
{
    EACH_CHANGE (file, overlay) {
        struct change *dir = file->parent;
        if (!dir || !dir->parent || dir->fate != FATE_UNCHOSEN || !change_is_new(dir) ||
            strcmp(path_name(file->path), ".gitignore") != 0 || !ignores_all(&file->draft) ||
            !holds_only_new_files(dir))
            continue;
        for (struct change *each = dir; each; each = next_below(each, dir)) {
            if (each->fate == FATE_GIT)
                continue;
            each->fate = FATE_IGNORED;
            each->ignored = each->is_self_ignored = true;
        }
    }
}
