#include "draft/layer/change_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "draft/layer/internal.h"

enum {
    LOG_MAX = 16 << 20, /* beyond this it starts afresh, and the next checkpoint looks everywhere */
    SAVED_MAX = 256,
};

/* Never 0. It is stored in JSON, whose readers may keep only 53 bits. */
static uint64_t new_epoch(void)
{
    int64_t now = clock_read_ns(CLOCK_REALTIME);
    return hash_keyed((uint64_t)gettid(), &now, sizeof now) >> 11 ?: 1;
}

/* The removal of FORMAT_SAVED is not synced, so the file counts only until the machine restarts. */
static int put_boot(struct buffer *out)
{
    return file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", SAVED_MAX, out);
}

static int write_saved(int top, uint64_t epoch, uint64_t offset)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "%" PRIx64 " %" PRIx64 " ", epoch, offset);
    int result = put_boot(&text);
    autoclose int fd =
        result ?: file_open_beneath(top, FORMAT_SAVED, O_WRONLY | O_CREAT | O_TRUNC, 0600, 0);
    return fd < 0 ? fd : file_write_all(fd, text.data, text.length);
}

int change_log_restart(int top, const char *name, struct buffer *cursors)
{
    struct change_cursor cursor = {.epoch = new_epoch()};
    snprintf(cursor.layer, sizeof cursor.layer, "%s", name);
    buffer_append(cursors, &cursor, sizeof cursor);
    return write_saved(top, cursor.epoch, 0);
}

void change_log_open(struct layer *layer)
{
    struct change_log *log = &layer->log;
    autobuffer struct buffer text = {0};
    autobuffer struct buffer boot = {0};
    int result = file_read(layer->folders.top, FORMAT_SAVED, SAVED_MAX, &text);
    log->has_file = result != -ENOENT;
    const char *at = text.data;
    uint64_t epoch, offset;
    if (result < 0 || number_scan(&at, 16, INT64_MAX, &epoch) < 0 || *at++ != ' ' ||
        number_scan(&at, 16, INT64_MAX, &offset) < 0 || *at++ != ' ' || put_boot(&boot) < 0 ||
        !boot.data || strcmp(at, boot.data) != 0)
        return;
    log->epoch = epoch;
    log->start = offset;
    log->is_saved = true;
}

int change_log_begin(struct layer *layer)
{
    struct change_log *log = &layer->log;
    int64_t pause = log->paused_until ? log->paused_until - clock_monotonic_ms() : 0;
    if (pause > 0)
        usleep((useconds_t)pause * 1000);
    log->changes++;
    if (!log->has_file)
        return 0;
    AS_SELF(layer);
    if (unlinkat(layer->folders.top, FORMAT_SAVED, 0) < 0 && errno != ENOENT)
        return -errno;
    log->has_file = false;
    return 0;
}

static void put_record(struct buffer *out, enum change_kind kind, const char *folder,
                       const char *path)
{
    buffer_printf(out, "%c%s%s%s%c", kind, folder, *path ? "/" : "", path, '\0');
}

void change_log_add(struct layer *layer, enum change_kind kind, const char *folder,
                    const char *path)
{
    struct change_log *log = &layer->log;
    if (!log->epoch)
        return;
    HOLD(&log->lock);
    log->is_saved = false;
    if (log->epoch)
        put_record(&log->records, kind, folder, path);
    if (log->records.failed || log->records.length > LOG_MAX) {
        buffer_free(&log->records);
        log->epoch = 0;
    }
}

static bool reaches(const struct change_log *log, const struct change_cursor *cursor)
{
    return log->epoch && cursor->epoch == log->epoch && cursor->offset >= log->start &&
           cursor->offset - log->start <= log->records.length;
}

int change_log_read(struct source *draft, struct change_cursor *cursor, unsigned pause_ms,
                    struct buffer *out)
{
    struct layer *layer = (struct layer *)draft;
    struct change_log *log = &layer->log;
    if (layer->held)
        return -EBUSY;
    HOLD(&log->lock);
    bool is_known = reaches(log, cursor);
    size_t skipped = is_known ? cursor->offset - log->start : log->records.length;
    if (skipped < log->records.length)
        buffer_append(out, log->records.data + skipped, log->records.length - skipped);
    if (!log->epoch)
        log->epoch = new_epoch();
    cursor->epoch = log->epoch;
    cursor->offset = log->start + log->records.length;
    log->paused_until = pause_ms ? clock_monotonic_ms() + pause_ms : 0;
    return is_known;
}

void change_log_add_open(struct source *draft, const char *path, struct buffer *out)
{
    put_record(out, CHANGE_IS_OPEN, FORMAT_TREE, path);
    change_log_add((struct layer *)draft, CHANGE_WAS_OPEN, FORMAT_TREE, path);
}

void change_log_forget(struct source *draft, const struct change_cursor *cursor)
{
    struct layer *layer = (struct layer *)draft;
    struct change_log *log = &layer->log;
    HOLD(&log->lock);
    if (layer->held || !reaches(log, cursor))
        return;
    if (cursor->offset > log->start)
        buffer_consume(&log->records, cursor->offset - log->start);
    log->start = cursor->offset;
    if (log->records.length)
        return;
    buffer_free(&log->records);
    log->is_saved = true;
    log->has_file = true;
    if (write_saved(layer->folders.top, log->epoch, log->start) < 0)
        unlinkat(layer->folders.top, FORMAT_SAVED, 0);
}

void change_log_describe(struct source *draft, struct draft_activity *activity)
{
    struct change_log *log = &((struct layer *)draft)->log;
    HOLD(&log->lock);
    activity->changes += log->changes;
    activity->is_unsaved |= !log->is_saved;
}
