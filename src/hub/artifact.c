/* Keeps published artifacts, and serves them. */
#include "hub/artifact.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "hub/members.h"

struct artifact_download {
    struct exchange *exchange;
    const struct hub_client *client;
    struct sha256_digest token; /* that asked for it */
    int fd;
};

#define SELECT_ARTIFACT "SELECT id, client, runner, size, sha256 FROM artifacts WHERE "

int artifact_find(struct hub *hub, struct artifact_record *record, struct error *err)
{
    const struct artifact_record key = *record;
    autorows sqlite3_stmt *rows =
        key.id[0] ? store_query(hub->store->db, err, SELECT_ARTIFACT "id = ?", "t", key.id)
                  : store_query(hub->store->db, err,
                                SELECT_ARTIFACT "client = ? AND runner = ? AND run = ? AND "
                                                "source = ? AND sha256 = ? AND size = ?",
                                "ttttti", key.client, key.runner, key.run, key.remote_id,
                                key.sha256.hex, key.size);
    int found = store_next(rows, err);
    if (found > 0) {
        COPY_COLUMN(record->id, rows, 0);
        COPY_COLUMN(record->client, rows, 1);
        COPY_COLUMN(record->runner, rows, 2);
        record->size = sqlite3_column_int64(rows, 3);
        COPY_COLUMN(record->sha256.hex, rows, 4);
    }
    return found;
}

/* Takes a query that returns the ids of the rows that it deletes. */
static int remove_files(const struct hub *hub, sqlite3_stmt *query, struct error *err)
{
    autorows sqlite3_stmt *rows = query;
    int more;
    while ((more = store_next(rows, err)) > 0)
        unlinkat(hub->artifacts, store_text(rows, 0), 0);
    return more;
}

void artifact_drop_closed_run(const struct hub_client *client, const char *runner,
                              const json_t *request, const json_t *reply)
{
    const char *code = protocol_text(json_object_get(reply, "error"), "code");
    bool is_gone = text_has_word("run_not_found runner_missing runner_disabled", code);
    if (strcmp(protocol_text(request, "op"), "run.close") != 0 ||
        !(json_get_bool(reply, "ok") || is_gone))
        return;
    struct hub *hub = client->member.hub;
    struct error err;
    sqlite3_stmt *query = store_query(
        hub->store->db, &err,
        "DELETE FROM artifacts WHERE client = ? AND runner = ? AND run = ? RETURNING id", "ttt",
        client->member.name, runner, protocol_text(request, "run"));
    if (remove_files(hub, query, &err) < 0)
        report("%s", err.message);
}

int artifact_drop_old(struct hub *hub, int64_t before_ms, struct error *err)
{
    const char *sql = "DELETE FROM artifacts WHERE created_ms < ? RETURNING id";
    return remove_files(hub, store_query(hub->store->db, err, sql, "i", before_ms), err);
}

int artifact_open_directory(struct hub *hub, const char *dir, struct error *err)
{
    autofree char *path = path_join(dir, "artifacts");
    int result = path ? file_make_dirs(path, 0700) : -ENOMEM;
    if (result == 0 && (hub->artifacts = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        result = -errno;
    if (result < 0)
        return error_system(err, result, "cannot open %s/artifacts", dir);
    autodir struct dir listing = dir_open(hub->artifacts, "");
    EACH_DIR_ENTRY (entry, &listing) {
        struct artifact_record record = {0};
        if (!token_is_hex(entry->d_name, RANDOM_NAME_LENGTH))
            continue;
        memcpy(record.id, entry->d_name, RANDOM_NAME_LENGTH);
        int found = artifact_find(hub, &record, err);
        if (found < 0)
            return found;
        if (!found)
            unlinkat(hub->artifacts, entry->d_name, 0);
    }
    return listing.error ? error_system(err, listing.error, "cannot read %s/artifacts", dir) : 0;
}

static void free_download(void *context)
{
    struct artifact_download *download = context;
    close_fd(&download->fd);
    free(download);
}

static void send_more(void *context)
{
    struct artifact_download *download = context;
    const struct hub_member *member = &download->client->member;
    bool allowed = !member->revoked && strcmp(member->token.hex, download->token.hex) == 0;
    char piece[128 << 10];
    ssize_t got = allowed ? TEMP_FAILURE_RETRY(read(download->fd, piece, sizeof piece)) : 0;
    if (got > 0) {
        exchange_write(download->exchange, piece, (size_t)got);
        return;
    }
    exchange_end(download->exchange);
    free_download(download);
}

/* Another client's artifact looks like none at all. */
static int find_own(const struct hub_call *call, struct artifact_record *record, struct error *err)
{
    const struct hub_member *member = &call->client->member;
    if (!token_is_hex(call->id, RANDOM_NAME_LENGTH))
        return 0;
    memcpy(record->id, call->id, RANDOM_NAME_LENGTH);
    int found = artifact_find(call->hub, record, err);
    if (found <= 0)
        return found;
    return strcmp(record->client, member->name) == 0 &&
           members_has_grant(member, "runners", record->runner);
}

void artifact_serve_download(const struct hub_call *call)
{
    struct artifact_record record = {0};
    struct error err;
    int found = find_own(call, &record, &err);
    if (found == 0) {
        exchange_refuse(call->exchange, 404, "artifact_unknown",
                        "there is no such artifact, or its run was closed");
        return;
    }
    autoclose int fd =
        found > 0 ? openat(call->hub->artifacts, record.id, O_RDONLY | O_CLOEXEC) : -1;
    struct artifact_download *download = fd >= 0 ? malloc(sizeof *download) : NULL;
    if (!download) {
        if (found > 0)
            error_system(&err, errno, "cannot read artifact %s", record.id);
        hub_refuse_failure(call->exchange, &err);
        return;
    }
    *download = (struct artifact_download){call->exchange, call->client, call->client->member.token,
                                           steal_fd(&fd)};
    exchange_hold(call->exchange, free_download, send_more, download);
    exchange_add_header(call->exchange, "Content-Disposition: attachment");
    exchange_add_header(call->exchange, "ETag: \"%s\"", record.sha256.hex);
    exchange_begin(call->exchange, 200, "application/octet-stream", record.size);
}
