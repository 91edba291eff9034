/* sbxfs gc. */
#include "draft/gc/gc.h"

#include "cli/box/progress.h"
#include "cli/draft/commands.h"
#include "draft/review/draft_session.h"
#include "draft/review/show/entry.h"

struct collection {
    bool is_dry_run, has_failed, has_removed;
    json_t *workspaces; /* with --json */
    uint64_t bytes;
};

static void add_count(struct buffer *text, uint64_t count, const char *what)
{
    if (count)
        buffer_printf(text, "%s%zu %s%s", text->length ? ", " : "", (size_t)count, what,
                      plural(count));
}

static void print_text(struct collection *all, const char *name, const struct collected *collected)
{
    const struct output out = {stdout, true};
    autobuffer struct buffer what = {0};
    if (collected->is_removed)
        buffer_puts(&what, "the workspace, whose source is gone");
    add_count(&what, collected->checkpoints, "checkpoint");
    add_count(&what, collected->undo_records, "undo record");
    add_count(&what, collected->snapshot_files, "snapshot file");
    if (what.length) {
        output_print(&out, NULL, "%s: %s %s (%s)", name,
                     all->is_dry_run ? "would remove" : "removed", what.data,
                     progress_size(collected->bytes).text);
        putchar('\n');
        all->has_removed = true;
    }
    if (collected->kept_because) {
        output_print(&out, NULL, "%s: its source is gone, but it stays because %s", name,
                     collected->kept_because);
        putchar('\n');
    }
    fflush(stdout);
}

static int visit(void *context, const struct workspace *workspace, struct error *err)
{
    struct collection *all = context;
    const char *name = *workspace->origin ? workspace->origin : workspace->dir;
    struct collected collected;
    struct error problem;
    progress_show("looking at %s", name);
    bool has_failed = gc_workspace(workspace, all->is_dry_run, &collected, &problem) < 0;
    progress_clear();
    if (has_failed)
        report("%s: %s", name, problem.message);
    all->has_failed |= has_failed;
    all->bytes += collected.bytes;
    if (!all->workspaces) {
        print_text(all, name, &collected);
        return 0;
    }
    json_t *item = json_pack(
        "{so so sb sb ss? sI sI sI sI so}", "policy",
        json_text(*workspace->origin ? workspace->origin : NULL), "state",
        json_text(workspace->dir), "source_gone", collected.is_source_gone, "removed",
        collected.is_removed, "kept_because", collected.kept_because, "checkpoints",
        (json_int_t)collected.checkpoints, "undo_records", (json_int_t)collected.undo_records,
        "snapshot_files", (json_int_t)collected.snapshot_files, "bytes",
        (json_int_t)collected.bytes, "error", json_text(has_failed ? problem.message : NULL));
    return json_array_append_new(all->workspaces, item) < 0
               ? error_system(err, ENOMEM, "cannot list the workspaces")
               : 0;
}

int gc_main(const struct arguments *args)
{
    autojson json_t *workspaces = arguments_get(args, "json") ? json_array() : NULL;
    struct collection all = {arguments_get(args, "dry-run"), .workspaces = workspaces};
    struct error err;
    autofree char *root = workspace_state_root(&err);
    if (!root || workspace_each(visit, &all, &err) < 0 ||
        (!all.is_dry_run && gc_finish_removals(root, &err) < 0))
        return command_fail(&err);
    if (workspaces) {
        autojson json_t *top = json_pack("{sb sI sO}", "dry_run", all.is_dry_run, "bytes",
                                         (json_int_t)all.bytes, "workspaces", workspaces);
        output_print_json(stdout, top);
    } else if (!all.has_removed && !all.has_failed) {
        puts("nothing to remove");
    }
    return all.has_failed ? EXIT_REFUSED : 0;
}
