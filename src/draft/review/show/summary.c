/* diff --stat, --name-status and --json. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "draft/review/draft_session.h"
#include "draft/review/show/entry.h"

enum {
    NAME_WIDTH_MAX = 50,
    BAR_WIDTH = 24
};

static char status_of(const struct entry *entry)
{
    if (entry->is_rename)
        return 'R';
    if (!side_exists(entry->old) || !side_exists(entry->new))
        return side_exists(entry->new) ? 'A' : 'D';
    return side_same_type(entry->old, entry->new) ? 'M' : 'T';
}

/* `between` parts the two names of a rename. */
static const char *name_of(struct buffer *name, const struct entry *entry, const char *between)
{
    const char *path = entry->change->path;
    buffer_truncate(name, 0);
    if (entry->is_rename) {
        output_quote(name, "", entry->old_path, false);
        buffer_puts(name, between);
    }
    bool is_dir = side_is_dir(side_exists(entry->new) ? entry->new : entry->old);
    output_quote(name, *path ? path : ".", is_dir ? "/" : "", false);
    return name->failed ? "?" : name->data;
}

int summary_print_names(const struct output *out, const struct overlay *overlay,
                        struct error *err UNUSED)
{
    autobuffer struct buffer name = {0};
    EACH_CHANGE (change, overlay) {
        struct entry entry = entry_of(change);
        if (entry_is_shown(change))
            fprintf(out->file, "%c\t%s\n", status_of(&entry), name_of(&name, &entry, "\t"));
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
        int width = (int)MIN(strlen(name_of(&name, &row.entry, " => ")), NAME_WIDTH_MAX);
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
    fprintf(out->file, " %-*s | ", table->name_width, name_of(&name, &row->entry, " => "));
    if (row->counts.binary)
        fprintf(out->file, "Bin %" PRIu64 " -> %" PRIu64 " bytes",
                side_is_blob(old) ? old->size : 0, side_is_blob(new) ? new->size : 0);
    else
        fprintf(out->file, "%*zu%s", snprintf(NULL, 0, "%zu", table->most), lines,
                lines ? " " : "");
    print_bar(out, STYLE_NEW, '+', row->counts.added, table->most);
    print_bar(out, STYLE_OLD, '-', row->counts.removed, table->most);
    char status = status_of(&row->entry);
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
            fprintf(out->file, " %s: %s\n", name_of(&name, &row->entry, " => "), how);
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
    return json_pack("{so so so so ss# so so sb sI sI ss? ss?}", "mount",
                     json_text(manifest->mount_path), "source", json_text(manifest->host_dir),
                     "path", json_text(change->path), "from",
                     json_text(entry->is_rename ? entry->old_path : NULL), "status",
                     (char[]){status_of(entry)}, 1, "old_mode", mode_json(entry->old), "new_mode",
                     mode_json(entry->new), "binary", row->counts.binary, "added",
                     (json_int_t)row->counts.added, "removed", (json_int_t)row->counts.removed,
                     "runs_code", hazard_of(change, entry->new), "conflict", change->conflict);
}

int summary_print_json(const struct output *out, const struct review *review, struct error *err)
{
    struct table table = {0};
    int result = 0;
    EACH_OVERLAY (overlay, review)
        result = result ?: fill_table(&table, overlay, err);
    autojson json_t *top = json_pack("{ss s[]}", "session", review->session, "items");
    for (size_t i = 0; i < table.count && result == 0; i++) {
        json_t *item = row_json((const struct row *)table.rows.data + i);
        if (json_array_append_new(json_object_get(top, "items"), item) < 0)
            result = error_system(err, ENOMEM, "cannot list the changes");
    }
    buffer_free(&table.rows);
    if (result == 0 && json_dumpf(top, out->file, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
        fputc('\n', out->file);
    return result;
}
