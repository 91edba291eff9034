/* diff --stat, --name-status and --json. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "draft/review/draft_session.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"

enum {
    NAME_WIDTH_MAX = 50,
    BAR_WIDTH = 24
};

int summary_print_names(const struct output *out, const struct overlay *overlay,
                        struct error *err UNUSED)
{
    autobuffer struct buffer name = {0};
    EACH_CHANGE (change, overlay) {
        struct entry entry = entry_of(change);
        if (entry_is_shown(change))
            fprintf(out->file, "%c\t%s\n", entry_status(&entry), entry_name(&name, &entry, "\t"));
    }
    return 0;
}

struct row {
    struct entry entry;
    struct line_counts counts;
};

struct table {
    struct buffer rows;
    size_t count, added, removed, most;
    int name_width;
};

static int fill_table(struct table *table, const struct overlay *overlay, struct error *err)
{
    autobuffer struct buffer name = {0};
    EACH_CHANGE (change, overlay) {
        if (!entry_is_shown(change))
            continue;
        struct row row = {entry_of(change)};
        int result = patch_count(&row.entry, &row.counts);
        buffer_append(&table->rows, &row, sizeof row);
        if (result < 0 || table->rows.failed)
            return change_fail(change, result ?: -ENOMEM, "compare", err);
        table->count++;
        table->added += row.counts.added;
        table->removed += row.counts.removed;
        table->most = MAX(table->most, row.counts.added + row.counts.removed);
        int width = (int)MIN(strlen(entry_name(&name, &row.entry, " => ")), NAME_WIDTH_MAX);
        table->name_width = MAX(table->name_width, width);
    }
    return 0;
}

static void print_bar(const struct output *out, const char *style, char mark, size_t count,
                      size_t most)
{
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, mark, most <= BAR_WIDTH ? count : (count * BAR_WIDTH + most - 1) / most);
    if (count)
        output_print(out, style, "%s", bar);
}

static void print_row(const struct output *out, const struct table *table, const struct row *row)
{
    const struct side *old = row->entry.old, *new = row->entry.new;
    size_t lines = row->counts.added + row->counts.removed;
    autobuffer struct buffer name = {0};
    fprintf(out->file, " %-*s | ", table->name_width, entry_name(&name, &row->entry, " => "));
    if (row->counts.binary)
        fprintf(out->file, "Bin %" PRIu64 " -> %" PRIu64 " bytes",
                side_is_blob(old) ? old->size : 0, side_is_blob(new) ? new->size : 0);
    else
        fprintf(out->file, "%*zu%s", snprintf(NULL, 0, "%zu", table->most), lines,
                lines ? " " : "");
    print_bar(out, STYLE_NEW, '+', row->counts.added, table->most);
    print_bar(out, STYLE_OLD, '-', row->counts.removed, table->most);
    char status = entry_status(&row->entry);
    if (status == 'A' || status == 'D' || status == 'T')
        fputs(status == 'A' ? " (new)" : status == 'D' ? " (gone)" : " (other type)", out->file);
    else if (old->mode != new->mode)
        fprintf(out->file, " (mode %o -> %o)", old->mode & 07777, new->mode & 07777);
    if (row->entry.change->conflict)
        output_print(out, STYLE_WARNING, " (conflict)");
    fputc('\n', out->file);
}

static void print_hazards(const struct output *out, const struct row *rows, size_t count)
{
    autobuffer struct buffer name = {0};
    bool titled = false;
    for (const struct row *row = rows; count-- > 0; row++) {
        const char *how = hazard_of(row->entry.change, row->entry.new);
        if (how && !titled) {
            output_print(out, STYLE_WARNING, "These can run code on the host:");
            fputc('\n', out->file);
            titled = true;
        }
        if (how)
            fprintf(out->file, " %s: %s\n", entry_name(&name, &row->entry, " => "), how);
    }
}

int summary_print_stat(const struct output *out, const struct overlay *overlay, struct error *err)
{
    struct table table = {0};
    int result = fill_table(&table, overlay, err);
    const struct row *rows = (const struct row *)table.rows.data;
    if (result == 0 && table.count) {
        for (size_t i = 0; i < table.count; i++)
            print_row(out, &table, &rows[i]);
        fprintf(out->file, " %zu file%s changed, %zu insertion%s(+), %zu deletion%s(-)\n",
                table.count, plural(table.count), table.added, plural(table.added), table.removed,
                plural(table.removed));
        print_hazards(out, rows, table.count);
    }
    buffer_free(&table.rows);
    return result;
}

static json_t *mode_json(const struct side *side)
{
    return side_exists(side) ? json_sprintf("%06o", side->mode) : json_null();
}

static json_t *row_json(const struct row *row)
{
    const struct entry *entry = &row->entry;
    const struct change *change = entry->change;
    const struct manifest *manifest = &change->overlay->manifest;
    return json_pack(
        "{so so* so so ss# so so sb sI sI ss? ss?}", "mount", json_text(manifest->mount_path),
        "source", requester.is_confined ? NULL : json_text(manifest->host_dir), "path",
        json_text(change->path), "from", json_text(entry->is_rename ? entry->old_path : NULL),
        "status", (char[]){entry_status(entry)}, 1, "old_mode", mode_json(entry->old), "new_mode",
        mode_json(entry->new), "binary", row->counts.binary, "added", (json_int_t)row->counts.added,
        "removed", (json_int_t)row->counts.removed, "runs_code", hazard_of(change, entry->new),
        "conflict", change->conflict);
}

int summary_list_json(const struct review *review, json_t *items, struct error *err)
{
    struct table table = {0};
    int result = 0;
    EACH_OVERLAY (overlay, review)
        result = result ?: fill_table(&table, overlay, err);
    for (size_t i = 0; i < table.count && result == 0; i++) {
        const struct row *row = (const struct row *)table.rows.data + i;
        json_t *item = row_json(row);
        if (json_array_append_new(items, item) < 0 ||
            (review->with_markers &&
             json_object_set_new(item, "markers", json_boolean(row->entry.change->has_markers)) <
                 0))
            result = error_system(err, ENOMEM, "cannot list the changes");
    }
    buffer_free(&table.rows);
    return result;
}
