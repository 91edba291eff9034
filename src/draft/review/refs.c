/* What a draft's references say. They are read as plain text, and git is not asked. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "draft/review/branch.h"

enum {
    REFS_SIZE_MAX = 64 << 20,
    SYMBOLIC_DEPTH_MAX = 5 /* git's own limit */
};

static size_t id_length(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return length == 40 || length == 64 ? length : 0;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static const struct change *find_change(const struct review *review, const char *path)
{
    EACH_OVERLAY (overlay, review) {
        const char *rest = path_below(path, overlay->manifest.host_dir);
        const struct change *change = rest ? overlay_find(overlay, rest, strlen(rest)) : NULL;
        if (change && !change->shows_host)
            return change;
    }
    return NULL;
}

/* Reads a file of a git directory, as the session sees it if `review` is not NULL. */
static bool read_file(const struct review *review, const char *dir, const char *name,
                      struct buffer *out)
{
    autofree char *path = path_join(dir, name);
    const struct change *change = review && path ? find_change(review, path) : NULL;
    buffer_truncate(out, 0);
    if (change)
        return S_ISREG(change->draft.mode) && change->draft.size <= REFS_SIZE_MAX &&
               side_read(&change->draft, out) == 0 && out->length;
    /* The name comes from the session. */
    autoclose int top = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int fd = file_open_beneath(top, name, O_RDONLY | O_NONBLOCK, 0, 0);
    return fd >= 0 && file_read_all(fd, REFS_SIZE_MAX, out) == 0 && out->length;
}

static const char *find_packed(const char *packed, const char *name)
{
    for (const char *line = packed; *line; line = next_line(line)) {
        size_t length = id_length(line);
        if (length && line[length] == ' ' && text_starts_with(line + length + 1, name) &&
            line[length + 1 + strlen(name)] == '\n')
            return line;
    }
    return "";
}

/* An empty `id` if HEAD leads to no commit. */
static void resolve_head(const struct review *review, const struct repository *repository,
                         struct object_id *id)
{
    autobuffer struct buffer text = {0};
    const char *value = read_file(review, repository->dir, "HEAD", &text) ? text.data : "";
    for (int depth = 0; depth < SYMBOLIC_DEPTH_MAX && text_starts_with(value, "ref: refs/");
         depth++) {
        autofree char *name =
            strndup(value + strlen("ref: "), strcspn(value, "\n") - strlen("ref: "));
        if (name && read_file(review, repository->common, name, &text))
            value = text.data;
        else if (name && read_file(review, repository->common, "packed-refs", &text))
            value = find_packed(text.data, name);
        else
            value = "";
    }
    *id = (struct object_id){0};
    memcpy(id->hex, value, id_length(value));
}

int branch_find_tip(const struct review *review, struct branch *branch, struct error *err)
{
    const struct repository *repository = branch->repository;
    if (!repository->dir || !repository->common)
        return error_set(err, ENOENT, "git cannot open the repository at %s", repository->top);
    struct object_id host;
    resolve_head(NULL, repository, &host);
    resolve_head(review, repository, &branch->tip);
    return *branch->tip.hex && strcmp(host.hex, branch->tip.hex) != 0;
}

static bool may_name_commits(const struct change *change)
{
    const char *name = path_name(change->path);
    if (change->fate != FATE_GIT || !S_ISREG(change->draft.mode) ||
        change->draft.size > REFS_SIZE_MAX)
        return false;
    return strstr(change->path, "refs/heads/") || text_ends_with(change->path, "refs/stash") ||
           strcmp(name, "HEAD") == 0 || strcmp(name, "packed-refs") == 0;
}

/* The lines of a reflog, which has the same names, go on with a second id. */
static void add_commits(const struct change *change, struct buffer *ids)
{
    autobuffer struct buffer text = {0};
    if (side_read(&change->draft, &text) < 0)
        return;
    for (const char *line = text.data; *line; line = next_line(line)) {
        size_t length = id_length(line);
        if (length && (line[length] == '\n' || text_starts_with(line + length, " refs/heads/")))
            buffer_printf(ids, "%.*s\n", (int)length, line);
    }
}

static bool lacks_commits(const struct overlay *overlay, const struct repository *repository)
{
    autobuffer struct buffer ids = {0}, found = {0};
    EACH_CHANGE (change, overlay) {
        if (change->repository == repository && may_name_commits(change))
            add_commits(change, &ids);
    }
    if (!ids.length || !repository)
        return ids.length;
    struct git_call call = {repository, .input = &ids, .output = &found};
    return GIT(&call, NULL, "cat-file", "--batch-check") != 0 || strstr(found.data, " missing\n");
}

bool branch_has_unsaved(const struct review *review, const struct overlay *overlay)
{
    bool lacks = lacks_commits(overlay, NULL);
    for (const struct repository *each = review->repositories; each && !lacks; each = each->next)
        lacks = lacks_commits(overlay, each);
    return lacks;
}
