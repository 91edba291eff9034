/* Reading the refs of a draft's reftable, by letting git list a copy of its tables. */
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "draft/content.h"
#include "draft/review/commits/refs.h"
#include "draft/review/commits/scratch.h"

enum {
    LIST_SIZE_MAX = 1 << 20
};

/* The table `name` beside `list`. `path` must outlive `side`. */
static int find_table(const struct refs_reader *reader, const struct change *list, const char *name,
                      char **path, struct side *side)
{
    autofree char *dir = content_parent(list->path);
    if (!dir || !(*path = content_join(dir, name)))
        return -ENOMEM;
    const struct change *change = overlay_find(list->overlay, *path);
    if (!change || change->shows_host)
        return side_below(side, &list->overlay->roots, *path);
    *side = *refs_side(reader, change);
    return 0;
}

/*
 * The host's git merges its tables and removes the old ones, which the draft's list may still name.
 * They held nothing of the session's, so they are passed over.
 */
static int copy_tables(const struct refs_reader *reader, const struct change *list, const char *dir,
                       struct error *err)
{
    autobuffer struct buffer names = {0}, hosts = {0}, copied = {0};
    int result = refs_read_text(refs_side(reader, list), LIST_SIZE_MAX, &names, err);
    if (result == 0 && side_exists(&list->base))
        result = refs_read_text(&list->base, LIST_SIZE_MAX, &hosts, err);
    char *rest = names.data;
    for (const char *name; result == 0 && (name = strtok_r(rest, "\n", &rest));) {
        /* The matcher recurses for each character. */
        if (strlen(name) > NAME_MAX ||
            fnmatch("+([-0-9A-Za-z_]).@(ref|log)", name, FNM_EXTMATCH) != 0)
            return error_set(err, EINVAL, "it is not in git's format");
        autofree char *path = NULL, *copy = content_join("reftable", name);
        struct side table = {0};
        result = copy ? find_table(reader, list, name, &path, &table) : -ENOMEM;
        if (result == 0 && !S_ISREG(table.mode) && hosts.length && strstr(hosts.data, name))
            continue;
        result = result ?: S_ISREG(table.mode) ? scratch_put(dir, copy, &table) : -ENOENT;
        if (result < 0)
            return error_system(err, result, "its table %s", name);
        buffer_printf(&copied, "%s\n", name);
    }
    if (result < 0)
        return result;
    result =
        copied.failed ? -ENOMEM : scratch_put_text(dir, "reftable/tables.list", copied.data ?: "");
    return result < 0 ? error_system(err, result, "cannot write in %s", dir) : 0;
}

/*
 * Git ends a listing without a word where a table is damaged. It does report the damage when it
 * merges tables, and it has some to merge once it has written a ref.
 */
static int check_tables(const char *dir, struct error *err)
{
    struct git_call call = {.scratch = dir, .must_succeed = true};
    return GIT(call, err, "symbolic-ref", "SBXFS_HEAD", "refs/heads/none")
               ?: GIT(call, err, "pack-refs");
}

static int list_stash(struct refs_reader *reader, const char *dir, struct error *err)
{
    autobuffer struct buffer ids = {0};
    struct git_call call = {.scratch = dir, .output = &ids, .must_succeed = true};
    int result = GIT(call, err, "rev-list", "--walk-reflogs", REFS_STASH, "--");
    char *rest = ids.data;
    size_t age = 0;
    for (const char *id; result == 0 && ids.length && (id = strtok_r(rest, "\n", &rest));)
        refs_add_stash(reader, age++, id);
    return result;
}

static void add(struct refs_reader *reader, const char *prefix, const char *name, const char *id,
                const char *target)
{
    autofree char *full = text_format("%s%s", prefix, name);
    autofree char *value = *target ? text_format("ref: %s", target) : strdup(id);
    if (!full || !value)
        reader->failed = true;
    else if (refs_keeps_commits(name))
        refs_add(reader, full, value);
}

static int list_refs(struct refs_reader *reader, const char *dir, const char *prefix,
                     struct error *err)
{
    autobuffer struct buffer lines = {0};
    struct git_call listing = {.scratch = dir, .output = &lines, .must_succeed = true};
    /* The listing lacks a HEAD whose branch is unborn or lies in other tables. */
    autofree char *branch = NULL;
    int result =
        GIT_LINE((struct git_call){.scratch = dir}, &branch, err, "symbolic-ref", "--quiet", "HEAD")
            ?: GIT(listing, err, "for-each-ref", "--include-root-refs",
                   "--format=%(objectname) %(refname) %(symref)");
    if (branch)
        add(reader, prefix, "HEAD", "", branch);
    char *rest = lines.data;
    for (char *line; result == 0 && lines.length && (line = strtok_r(rest, "\n", &rest));) {
        const char *id = strsep(&line, " "), *name = strsep(&line, " ");
        if (!line || (branch && strcmp(name, "HEAD") == 0))
            continue;
        add(reader, prefix, name, id, line);
        if (strcmp(name, REFS_STASH) == 0)
            result = list_stash(reader, dir, err);
    }
    return result;
}

int reftable_read(struct refs_reader *reader, const struct change *list, const char *prefix,
                  struct error *err)
{
    autofree char *dir = NULL;
    int result =
        scratch_make_reftable(reader->gitdir, &dir, err) ?: copy_tables(reader, list, dir, err);
    if (result == 0 && (result = check_tables(dir, err)) < 0)
        return error_set(err, result, "it is damaged, or git is older than 2.45 (%s)",
                         err->message);
    return result ?: list_refs(reader, dir, prefix, err);
}
