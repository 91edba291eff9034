#include "draft/review/audit_note.h"

#include "base/path.h"
#include "draft/review/requester.h"
#include "draft/review/undo/record.h"

enum {
    /* Within one request, and without filling the log, which would stop the session's work. */
    PATHS_MAX = 1000,
    PATH_BYTES_MAX = 256 << 10,
};

/* It takes over `paths`, which may be NULL. */
static int send_note(struct client *client, const char *session, const char *action,
                     const char *detail, json_t *paths, struct error *err)
{
    autofree char *text =
        requester.client ? text_format("%s (client %s)", detail, requester.client) : strdup(detail);
    json_t *request = json_pack("{ss ss ss so so*}", "op", "log.note", "session", session, "action",
                                action, "detail", json_text(text ?: detail), "paths", paths);
    autojson json_t *result = client_call_afresh(client, request, err);
    return result ? 0
                  : error_set(err, err->number, "cannot record this in the audit log: %s",
                              err->message);
}

static void add_path(json_t *paths, const char *dir, const char *name, size_t *bytes)
{
    autofree char *path = json_array_size(paths) < PATHS_MAX ? path_join(dir, name) : NULL;
    if (path && (*bytes += strlen(path)) <= PATH_BYTES_MAX)
        json_array_append_new(paths, json_text(path));
}

int audit_note_begin(const struct draft_session *session, const char *action,
                     bool (*counts)(const struct change *change), struct error *err)
{
    const struct review *review = &session->review;
    if (!counts)
        return send_note(session->client, review->session, action, "began, for the whole draft",
                         NULL, err);
    json_t *paths = json_array();
    size_t count = 0, bytes = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (!counts(change))
                continue;
            add_path(paths, overlay->manifest.mount_path, change->path, &bytes);
            count++;
        }
    }
    autobuffer struct buffer detail = {0};
    buffer_printf(&detail, "began, for %zu path%s", count, plural(count));
    if (json_array_size(paths) < count)
        buffer_printf(&detail, ", of which %zu follow", json_array_size(paths));
    return send_note(session->client, review->session, action, detail.data, paths, err);
}

int audit_note_undo(const struct draft_session *session, const struct record *record,
                    struct error *err)
{
    json_t *paths = json_array();
    size_t count = 0, bytes = 0;
    EACH_ELEMENT (const struct step, step, &record->steps) {
        add_path(paths, step->host_dir, step->path, &bytes);
        count++;
    }
    autobuffer struct buffer detail = {0};
    buffer_printf(&detail, "began, for the %s of session %s", record_command(record),
                  record->session);
    EACH_ELEMENT (const struct made_branch, made, &record->branches)
        buffer_printf(&detail, ", branch %s at %s in %s", made->name, made->commit,
                      made->repository);
    if (json_array_size(paths) < count)
        buffer_printf(&detail, "; %zu of its %zu paths follow", json_array_size(paths), count);
    return send_note(session->client, session->review.session, "undo", detail.data, paths, err);
}

void audit_note_add(struct client *client, const char *session, const char *action,
                    const char *format, ...)
{
    struct error err;
    char detail[sizeof err.message];
    text_print_rest(detail, format);
    if (send_note(client, session, action, detail, NULL, &err) < 0)
        report("%s", err.message);
}
