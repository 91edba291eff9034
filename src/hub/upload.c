/* Takes an artifact from a runner: begin, append, finish. Each step may be repeated. */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "hub/artifact.h"
#include "hub/channel.h"

/* The file has its final name from the start. The row in the store is what publishes it. */
struct artifact_upload {
    struct artifact_record record;
    int fd;
    int64_t received;
    struct sha256 *hash;
};

#define conflict(call, ...) exchange_refuse((call)->exchange, 409, "upload_conflict", __VA_ARGS__)

static void free_upload(struct queued_command *command)
{
    struct artifact_upload *upload = steal_pointer(&command->upload);
    if (upload->hash)
        sha256_end(upload->hash, NULL, NULL);
    close_fd(&upload->fd);
    free(upload);
}

void artifact_cancel_upload(struct queued_command *command)
{
    if (!command->upload)
        return;
    unlinkat(command->runner->member.hub->artifacts, command->upload->record.id, 0);
    free_upload(command);
}

static void fail(const struct hub_call *call, struct queued_command *command,
                 const struct error *err)
{
    artifact_cancel_upload(command);
    report("%s", err->message);
    exchange_refuse(call->exchange, 507, "unavailable", "the hub cannot store the artifact: %s",
                    strerror(err->number));
}

static void answer(const struct hub_call *call, const struct artifact_record *published)
{
    exchange_respond_json(call->exchange, 200,
                          published
                              ? json_pack("{s:s+}", "url", PROTOCOL_ARTIFACT_PATH, published->id)
                              : json_object());
}

/* Reads the size and digest of a begin or finish. False if the call has been answered. */
static bool is_unpublished(const struct hub_call *call, struct queued_command *command,
                           struct artifact_record *record)
{
    autojson json_t *message = hub_parse_message(call);
    if (!message)
        return false;
    const char *digest = protocol_text(message, "sha256");
    record->size = json_get_integer(message, "size");
    if (!token_is_hex(digest, DIGEST_LENGTH) || record->size < 0) {
        exchange_refuse(call->exchange, 400, "invalid_request", "it needs \"size\" and \"sha256\"");
        return false;
    }
    memcpy(record->sha256.hex, digest, sizeof record->sha256.hex);
    struct error err;
    int found = artifact_find(call->hub, record, &err);
    if (found > 0)
        answer(call, record);
    else if (found < 0)
        fail(call, command, &err);
    return found == 0;
}

static bool is_under_way(const struct queued_command *command, const struct artifact_record *record)
{
    return command->upload && strcmp(command->upload->record.remote_id, record->remote_id) == 0;
}

static bool agrees(const struct artifact_upload *upload, const struct artifact_record *record)
{
    return upload->record.size == record->size &&
           strcmp(upload->record.sha256.hex, record->sha256.hex) == 0;
}

static int start(struct queued_command *command, const struct artifact_record *record,
                 struct error *err)
{
    artifact_cancel_upload(command);
    struct artifact_upload *upload = command->upload = malloc(sizeof *upload);
    if (!upload)
        return error_system(err, ENOMEM, "cannot store an artifact");
    *upload = (struct artifact_upload){.record = *record, .fd = -1, .hash = sha256_begin(err)};
    if (!upload->hash || token_random(upload->record.id, RANDOM_NAME_LENGTH, err) < 0)
        return -EIO;
    upload->fd = openat(command->runner->member.hub->artifacts, upload->record.id,
                        O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return upload->fd < 0 ? error_system(err, errno, "cannot store an artifact") : 0;
}

/* 0 if there is no limit, as for the owner. */
static int64_t quota_of(const struct hub_member *client)
{
    const json_t *own = json_object_get(client->grant, "artifact_quota");
    return own ? json_integer_value(own) : client->grant ? client->hub->options.artifact_quota : 0;
}

/* The bytes of the client's artifacts, and of its other uploads in full; or a failure. */
static int64_t room_in_use(const struct queued_command *command, struct error *err)
{
    const struct hub_member *client = &command->client->member;
    autorows sqlite3_stmt *rows =
        store_query(client->hub->store->db, err, "SELECT sum(size) FROM artifacts WHERE client = ?",
                    "t", client->name);
    if (store_next(rows, err) < 0)
        return -EIO;
    int64_t used = sqlite3_column_int64(rows, 0);
    HUB_EACH (const struct hub_runner, runner, client->hub->runners)
        for (const struct queued_command *each = runner->commands; each; each = each->next)
            if (each != command && each->client == command->client && each->upload)
                used += each->upload->record.size;
    return used;
}

/* False if the call has been answered. */
static bool fits_quota(const struct hub_call *call, struct queued_command *command, int64_t size)
{
    struct error err;
    json_int_t quota = quota_of(&command->client->member);
    json_int_t used = quota ? room_in_use(command, &err) : 0;
    if (used < 0) {
        fail(call, command, &err);
        return false;
    }
    json_int_t remaining = used < quota ? quota - used : 0;
    if (!quota || size <= remaining)
        return true;
    json_t *reply = protocol_failure(
        "limit_exceeded",
        "it has %lld bytes, and %lld of the client's quota of %lld are free on the hub; "
        "close runs to free more, and take it again",
        (long long)size, remaining, quota);
    json_object_set_new(
        json_object_get(reply, "error"), "details",
        json_pack("{s:I,s:I,s:I}", "limit", quota, "actual", used + size, "remaining", remaining));
    exchange_respond_json(call->exchange, 413, reply);
    return false;
}

static void begin(const struct hub_call *call, struct queued_command *command,
                  struct artifact_record *record)
{
    struct error err;
    if (!is_unpublished(call, command, record))
        return;
    if (record->size > ARTIFACT_LIMIT)
        exchange_refuse(call->exchange, 413, "limit_exceeded",
                        "the artifact has %lld bytes; a hub takes at most %d",
                        (long long)record->size, ARTIFACT_LIMIT);
    else if (is_under_way(command, record) && !agrees(command->upload, record))
        conflict(call, "this upload began with another size or digest");
    else if (!is_under_way(command, record) && !fits_quota(call, command, record->size))
        return;
    else if (!is_under_way(command, record) && start(command, record, &err) < 0)
        fail(call, command, &err);
    else
        answer(call, NULL);
}

static bool holds_chunk(const struct artifact_upload *upload, const struct hub_call *call,
                        int64_t offset)
{
    autofree char *stored = malloc(call->length);
    return stored && pread(upload->fd, stored, call->length, offset) == (ssize_t)call->length &&
           memcmp(stored, call->body, call->length) == 0;
}

static int write_chunk(struct artifact_upload *upload, const struct hub_call *call,
                       struct error *err)
{
    int result = file_write_all(upload->fd, call->body, call->length);
    if (result < 0)
        return error_system(err, result, "cannot store an artifact");
    /* Writing starts now, so that the sync at the end holds up the loop only briefly. */
    sync_file_range(upload->fd, upload->received, (off_t)call->length, SYNC_FILE_RANGE_WRITE);
    sha256_add(upload->hash, call->body, call->length);
    upload->received += (int64_t)call->length;
    call->hub->counters.artifact_bytes += call->length;
    return 0;
}

static bool query_number(const struct hub_call *call, const char *name, uint64_t *number)
{
    char text[20];
    return http_head_query(exchange_head(call->exchange), name, text, sizeof text) &&
           http_parse_number(text, number);
}

static void append(const struct hub_call *call, struct queued_command *command,
                   struct artifact_record *record)
{
    struct artifact_upload *upload = command->upload;
    uint64_t index;
    if (!query_number(call, "index", &index) || index > ARTIFACT_LIMIT / PROTOCOL_CHUNK) {
        exchange_refuse(call->exchange, 400, "invalid_request", "append needs a chunk's index");
        return;
    }
    int64_t offset = (int64_t)index * PROTOCOL_CHUNK;
    int64_t rest = upload ? upload->record.size - offset : 0;
    struct error err;
    if (!is_under_way(command, record))
        conflict(call, "this upload has not begun");
    else if (rest <= 0 || (int64_t)call->length != (rest < PROTOCOL_CHUNK ? rest : PROTOCOL_CHUNK))
        conflict(call, "the chunk's length does not fit the artifact's size");
    else if (offset > upload->received)
        conflict(call, "an earlier chunk is missing");
    else if (offset < upload->received && !holds_chunk(upload, call, offset))
        conflict(call, "another chunk has this index");
    else if (offset == upload->received && write_chunk(upload, call, &err) < 0)
        fail(call, command, &err);
    else
        answer(call, NULL);
}

static int publish(struct hub *hub, const struct artifact_upload *upload, struct error *err)
{
    if (fdatasync(upload->fd) < 0 || fsync(hub->artifacts) < 0)
        return error_system(err, errno, "cannot store an artifact");
    const struct artifact_record *record = &upload->record;
    return store_run(hub->store->db, err, "INSERT INTO artifacts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                     "ttttttii", record->id, record->client, record->runner, record->run,
                     record->remote_id, record->sha256.hex, record->size, clock_wall_ms());
}

static void finish(const struct hub_call *call, struct queued_command *command,
                   struct artifact_record *record)
{
    if (!is_unpublished(call, command, record))
        return;
    struct artifact_upload *upload = command->upload;
    struct sha256_digest digest;
    struct error err;
    if (!is_under_way(command, record) || !agrees(upload, record)) {
        conflict(call, "no upload began with this size and digest");
    } else if (upload->received < record->size) {
        conflict(call, "only %lld of %lld bytes have come", (long long)upload->received,
                 (long long)record->size);
    } else if (sha256_end(steal_pointer(&upload->hash), &digest, &err) < 0 ||
               strcmp(digest.hex, record->sha256.hex) != 0) {
        artifact_cancel_upload(command);
        conflict(call, "the content does not have the announced SHA-256");
    } else if (publish(call->hub, upload, &err) < 0) {
        fail(call, command, &err);
    } else {
        answer(call, &upload->record);
        free_upload(command);
    }
}

/* The artifact.take that the query names, if it is running on the channel that it names. */
static struct queued_command *find_command(const struct hub_call *call)
{
    char id[NAME_LIMIT + 1];
    uint64_t channel;
    if (!http_head_query(exchange_head(call->exchange), "command", id, sizeof id) ||
        !query_number(call, "channel", &channel))
        return NULL;
    struct queued_command *command = queue_find(call->runner, id);
    bool allowed = command && command->running && (command->flags & OP_UPLOADS) &&
                   command->channel && command->channel->number == (int64_t)channel;
    return allowed ? command : NULL;
}

static struct artifact_record record_for(const struct queued_command *command)
{
    struct artifact_record record = {0};
    snprintf(record.client, sizeof record.client, "%s", command->client->member.name);
    snprintf(record.runner, sizeof record.runner, "%s", command->runner->member.name);
    snprintf(record.run, sizeof record.run, "%s", protocol_text(command->request, "run"));
    return record;
}

void artifact_serve_upload(const struct hub_call *call)
{
    static const struct {
        const char *name;
        void (*take)(const struct hub_call *, struct queued_command *, struct artifact_record *);
    } steps[] = {{"begin", begin}, {"append", append}, {"finish", finish}};
    const struct http_head *head = exchange_head(call->exchange);
    struct queued_command *command = find_command(call);
    if (!command) {
        exchange_refuse(call->exchange, 403, "artifact_forbidden",
                        "no artifact.take is running with that command and channel");
        return;
    }
    struct artifact_record record = record_for(command);
    char step[8];
    bool named = http_head_query(head, "step", step, sizeof step) &&
                 http_head_query(head, "artifact", record.remote_id, sizeof record.remote_id) &&
                 text_is_name(record.remote_id);
    for (size_t i = 0; named && i < ARRAY_SIZE(steps); i++) {
        if (strcmp(step, steps[i].name) == 0) {
            steps[i].take(call, command, &record);
            return;
        }
    }
    exchange_refuse(call->exchange, 400, "invalid_request",
                    "the query needs an artifact, and a step: begin, append or finish");
}
