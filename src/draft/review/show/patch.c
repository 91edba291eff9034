/* Changes in the format of `git diff --binary`. The headers are ours, the rest is libgit2's. */
#include <git2.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "draft/review/repository.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"

enum {
    CONTENT_MAX = 512 << 20, /* git apply takes no patch of 1 GiB */
    OMISSIONS_MAX = 10
};

/* Two versions of one file, or one version and nothing. */
struct pair {
    const struct side *old, *new; /* NULL for nothing */
    struct buffer before, after;
    bool same, binary, too_large;
    git_patch *patch;
};

static void pair_free(struct pair *pair)
{
    git_patch_free(pair->patch);
    buffer_free(&pair->before);
    buffer_free(&pair->after);
}

#define PAIR(name, from, to) AUTO(pair_free) struct pair name = {from, to}

static const struct side *blob_of(const struct side *side)
{
    return side_is_blob(side) ? side : NULL;
}

static int pair_load(struct pair *pair, bool with_binary)
{
    static const struct side nothing = {SIDE_NONE};
    const struct side *old = pair->old ?: &nothing, *new = pair->new ?: &nothing;
    int result = pair->old && pair->new ? side_same_content(old, new) : 0;
    pair->same = result > 0;
    pair->binary = pair->too_large = !pair->same && old->size + new->size > CONTENT_MAX;
    if (result != 0 || pair->too_large)
        return result < 0 ? result : 0;
    if ((result = side_read(old, &pair->before) ?: side_read(new, &pair->after)) < 0)
        return result;
    pair->binary = memchr(pair->before.data, '\0', pair->before.length) ||
                   memchr(pair->after.data, '\0', pair->after.length);
    if (pair->binary && !with_binary)
        return 0;
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags =
        GIT_DIFF_INDENT_HEURISTIC |
        (pair->binary ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY : GIT_DIFF_FORCE_TEXT);
    repository_need_library();
    result = git_patch_from_buffers(&pair->patch, pair->before.data, pair->before.length, NULL,
                                    pair->after.data, pair->after.length, NULL, &options);
    if (result < 0)
        return -ENOMEM;
    /* Where the comparison itself runs out of memory, libgit2 reports no difference. */
    bool differs = pair->before.length != pair->after.length ||
                   memcmp(pair->before.data, pair->after.data, pair->after.length) != 0;
    return differs && !pair->binary && !git_patch_num_hunks(pair->patch) ? -ENOMEM : 0;
}

int patch_count(const struct entry *entry, struct line_counts *counts)
{
    PAIR(pair, blob_of(entry->old), blob_of(entry->new));
    int result = pair_load(&pair, false);
    *counts = (struct line_counts){.binary = pair.binary};
    if (result == 0 && pair.patch)
        git_patch_line_stats(NULL, &counts->added, &counts->removed, pair.patch);
    return result;
}

/* On a terminal, a carriage return or an escape sequence could hide the rest of a line. */
static void print_line(const struct output *out, const char *style, char mark, const char *text,
                       size_t length)
{
    bool ends = length && text[length - 1] == '\n';
    length -= ends;
    if (!out->terminal) {
        fwrite(&mark, 1, mark != 0, out->file);
        fwrite(text, 1, length, out->file);
    } else {
        autofree char *line = strndup(text, length);
        output_print(out, style, "%.1s", &mark);
        for (char *rest = line, *part; (part = strsep(&rest, "\t"));) {
            autofree char *escaped = text_escape(part);
            output_print(out, style, "%s%s", escaped ? escaped : "", rest ? "\t" : "");
        }
    }
    fputc('\n', out->file);
}

static int print_piece(const git_diff_delta *delta UNUSED, const git_diff_hunk *hunk UNUSED,
                       const git_diff_line *line, void *context)
{
    const struct output *out = context;
    switch (line->origin) {
    case GIT_DIFF_LINE_FILE_HDR:
        break;
    case GIT_DIFF_LINE_BINARY:
        fwrite(line->content, 1, line->content_len, out->file);
        break;
    case GIT_DIFF_LINE_HUNK_HDR:
        print_line(out, STYLE_HUNK, 0, line->content, line->content_len);
        break;
    case GIT_DIFF_LINE_ADDITION:
    case GIT_DIFF_LINE_DELETION:
    case GIT_DIFF_LINE_CONTEXT:
        print_line(out,
                   line->origin == '+'   ? STYLE_NEW
                   : line->origin == '-' ? STYLE_OLD
                                         : NULL,
                   line->origin, line->content, line->content_len);
        break;
    default:
        fputs("\\ No newline at end of file\n", out->file);
    }
    return 0;
}

static int put_index(struct buffer *head, const struct pair *pair, struct repository *repository)
{
    struct object_id old, new;
    int result = repository_blob_id(repository, &pair->before, &old)
                     ?: repository_blob_id(repository, &pair->after, &new);
    if (result < 0)
        return result;
    if (!pair->old || !pair->new)
        memset(pair->old ? new.hex : old.hex, '0', strlen(old.hex));
    /* Git checks a binary patch against the full names. */
    int shown = pair->binary ? (int)sizeof old.hex : 7;
    buffer_printf(head, "index %.*s..%.*s", shown, old.hex, shown, new.hex);
    if (pair->old && pair->new &&side_git_mode(pair->old) == side_git_mode(pair->new))
        buffer_printf(head, " %o", side_git_mode(pair->new));
    buffer_puts(head, "\n");
    return 0;
}

static void put_path(struct buffer *head, const char *before, const char *prefix, const char *path,
                     const char *after)
{
    buffer_puts(head, before);
    output_quote(head, path ? prefix : "", path ? path : "/dev/null", true);
    buffer_puts(head, after);
}

static int put_head(struct buffer *head, const struct pair *pair, const char *old, const char *new,
                    struct repository *repository)
{
    put_path(head, "diff --git ", "a/", old, "");
    put_path(head, " ", "b/", new, "\n");
    if (!pair->old)
        buffer_printf(head, "new file mode %o\n", side_git_mode(pair->new));
    else if (!pair->new)
        buffer_printf(head, "deleted file mode %o\n", side_git_mode(pair->old));
    else if (side_git_mode(pair->old) != side_git_mode(pair->new))
        buffer_printf(head, "old mode %o\nnew mode %o\n", side_git_mode(pair->old),
                      side_git_mode(pair->new));
    if (strcmp(old, new) != 0) {
        put_path(head, pair->same ? "similarity index 100%\nrename from " : "rename from ", "", old,
                 "\n");
        put_path(head, "rename to ", "", new, "\n");
    }
    int result = pair->same || pair->too_large ? 0 : put_index(head, pair, repository);
    if (pair->binary && !pair->patch) {
        put_path(head, "Binary files ", "a/", pair->old ? old : NULL, "");
        put_path(head, " and ", "b/", pair->new ? new : NULL, " differ\n");
    } else if (!pair->binary && pair->patch && git_patch_num_hunks(pair->patch)) {
        put_path(head, "--- ", "a/", pair->old ? old : NULL, "\n");
        put_path(head, "+++ ", "b/", pair->new ? new : NULL, "\n");
    }
    return head->failed ? -ENOMEM : result;
}

/* In a worktree, git takes a patch's paths from the top, and silently passes over others. */
static char *patch_path(const struct overlay *overlay, const char *path)
{
    const struct repository *repository = overlay->repository;
    const char *prefix = repository && !requester.is_confined
                             ? path_below(overlay->manifest.host_dir, repository->top)
                             : "";
    return text_format("%s%s%s", prefix, *prefix ? "/" : "", path);
}

static int print_pair(const struct output *out, const struct entry *entry, const struct side *old,
                      const struct side *new)
{
    const struct overlay *overlay = entry->change->overlay;
    PAIR(pair, old, new);
    int result = old || new ? pair_load(&pair, !out->terminal) : 0;
    if (result < 0 || (!old && !new) ||
        (pair.same && !entry->is_rename && side_git_mode(old) == side_git_mode(new)))
        return result;
    autofree char *old_path = patch_path(overlay, entry->old_path);
    autofree char *new_path = patch_path(overlay, entry->change->path);
    autobuffer struct buffer head = {0};
    result = old_path && new_path ? put_head(&head, &pair, old_path, new_path, overlay->repository)
                                  : -ENOMEM;
    if (result < 0)
        return result;
    for (char *rest = head.data, *line; (line = strsep(&rest, "\n")) && rest;) {
        output_print(out, STYLE_BOLD, "%s", line);
        fputc('\n', out->file);
    }
    return pair.patch && git_patch_print(pair.patch, print_piece, (void *)out) < 0 ? -ENOMEM : 0;
}

int patch_print(const struct output *out, const struct overlay *overlay, struct error *err)
{
    EACH_CHANGE (change, overlay) {
        if (!entry_is_shown(change) || ferror(out->file))
            continue;
        struct entry entry = entry_of(change);
        const struct side *old = blob_of(entry.old), *new = blob_of(entry.new);
        int result = old && new != NULL && !side_same_type(old, new)
                         ? print_pair(out, &entry, old, NULL) ?: print_pair(out, &entry, NULL, new)
                         : print_pair(out, &entry, old, new);
        if (result < 0)
            return change_fail(change, result, "compare", err);
    }
    return 0;
}

/* Git knows no directories, and of a mode only whether the owner may execute. */
static bool is_omitted(const struct entry *entry)
{
    const struct side *old = entry->old, *new = entry->new;
    if (side_is_blob(new) && old->size + new->size > CONTENT_MAX && !entry->is_rename)
        return true;
    if (side_is_dir(new))
        return !entry->change->has_acting_child || side_is_dir(old) || (S_IWOTH & new->mode);
    if (S_ISREG(new->mode) && !S_ISREG(old->mode))
        return new->mode &S_IWOTH;
    if (side_is_dir(old))
        return !side_exists(new);
    mode_t expected = side_git_mode(old) == side_git_mode(new) ? 07777 : 07666;
    return S_ISREG(old->mode) && S_ISREG(new->mode) && ((old->mode ^ new->mode) & expected);
}

void patch_report_omissions(const struct review *review)
{
    size_t count = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            struct entry entry = entry_of(change);
            if (!entry_is_shown(change) || change->conflict)
                continue;
            const char *path = *change->path ? change->path : ".";
            if (hazard_gives_away(change) && ++count <= OMISSIONS_MAX)
                requester_note("not in the patch: %s gets owner %u:%u", path, change->draft.uid,
                               change->draft.gid);
            if (!is_omitted(&entry) || ++count > OMISSIONS_MAX)
                continue;
            if (side_is_blob(entry.new) && entry.old->size + entry.new->size > CONTENT_MAX)
                requester_note("not in the patch: %s is too large", path);
            else if (!side_exists(entry.new))
                requester_note("not in the patch: the empty directory %s goes", path);
            else
                requester_note("not in the patch: %s%s gets mode %o",
                               !side_is_dir(entry.new)  ? ""
                               : side_is_dir(entry.old) ? "the directory "
                                                        : "the new directory ",
                               path, entry.new->mode & 07777);
        }
    }
    if (count > OMISSIONS_MAX)
        requester_note("not in the patch: %zu more; --stat lists all", count - OMISSIONS_MAX);
}
