#include "via/record.h"

#include <pthread.h>
#include <sys/socket.h>
#include <utlist.h>

#include "sandbox/launch.h"
#include "sandbox/protocol.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct via_record *open_records;

/* A long path keeps both of its ends, so that padding cannot push its last name out of the log. */
static void put_path(struct launch_event *event, const char *path, size_t length)
{
    const int half = (int)(sizeof event->message - sizeof " ... ") / 2;
    if (length < sizeof event->message)
        snprintf(event->message, sizeof event->message, "%.*s", (int)length, path);
    else
        snprintf(event->message, sizeof event->message, "%.*s ... %.*s", half, path, half,
                 path + length - half);
}

/* Nothing of a stranger's request is recorded, so that all of them count up one record. */
static void send_record(const struct via_record *record, int status, const char *why)
{
    const struct via_request *request = record->request;
    struct launch_event event = {.type = LAUNCH_REQUESTED};
    char outcome[16] = "unanswered";
    if (status)
        snprintf(outcome, sizeof outcome, "%d", status);
    if (request->is_authorized)
        put_path(&event, request->head->target, request->path_length);
    snprintf(event.hint, sizeof event.hint, "%.32s %s, credential %s%s%.350s",
             request->is_authorized ? request->head->method : "-", outcome, record->credential,
             why ? ": " : "", why ?: "");
    send(VIA_EVENTS, &event, sizeof event, MSG_NOSIGNAL);
}

void via_record_begin(struct via_record *record)
{
    pthread_mutex_lock(&lock);
    DL_APPEND(open_records, record);
    pthread_mutex_unlock(&lock);
}

void via_record_end(struct via_record *record, int status, const char *why)
{
    pthread_mutex_lock(&lock);
    if (record->prev) {
        send_record(record, status, why);
        DL_DELETE(open_records, record);
        record->prev = NULL;
    }
    pthread_mutex_unlock(&lock);
}

void via_records_close(void)
{
    pthread_mutex_lock(&lock);
    for (const struct via_record *record = open_records; record; record = record->next)
        send_record(record, 0, "the command has ended");
}
