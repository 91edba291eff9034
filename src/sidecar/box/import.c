/* inbox.import: rounds of box/inbox.h, with a download between them for each URL. */
#include <sys/param.h>

#include "sidecar/box/fetch.h"
#include "sidecar/box/inbox.h"
#include "sidecar/box/operations.h"

struct import_task {
    struct box_task task;
    char *inbox, *shown_as;
    struct inbox_download download;
    struct fetch *fetch;
};

static int import_round(struct box_task *task)
{
    struct import_task *self = (struct import_task *)task;
    const struct import import = {self->inbox, self->shown_as, json_object_get(task->body, "refs"),
                                  task->quota};
    autojson json_t *items = NULL;
    int result = 0;
    if (self->download.fd >= 0)
        result = inbox_adopt(task->store, &self->download, &task->refusal.error);
    result = result ?: inbox_import(task->store, &import, &items, &self->download, &task->refusal);
    if (result != 0)
        return result;
    size_t i;
    json_t *item;
    json_array_foreach (items, i, item)
        box_task_note(task, "import", json_get_string(item, "path"), json_get_string(item, "ref"));
    task->result = json_pack("{s:O}", "items", items);
    return 0;
}

static int refuse_download(struct import_task *self, const struct fetch_report *report)
{
    struct box_task *task = &self->task;
    const char *ref = self->download.attachment->ref;
    struct box_usage used = self->download.used;
    used.files--; /* it counts this one already */
    if (report->outcome == FETCH_TOO_LARGE &&
        (quota_check_file(&task->quota, &used, ref, report->size, &task->refusal) < 0 ||
         quota_check_total(&task->quota, &used, &(struct box_usage){1, report->size}, "inbox",
                           &task->refusal) < 0))
        return -EDQUOT;
    bool refused = report->outcome == FETCH_REFUSED;
    if (refused && !task->run->closing) {
        const struct audit_record record = {
            .kind = LOG_DENIED,
            .run = task->run->name,
            .action = "fetch",
            .path = report->host,
            .detail = report->message,
            .hint = "add the host, and its address if that is private, to `network` in the profile",
        };
        session_record(task->run->session, &record);
    }
    return error_code(&task->refusal.error, refused ? "op_forbidden" : "",
                      "cannot fetch %s%s%s: %s", ref, *report->host ? " from " : "", report->host,
                      report->message);
}

static void on_fetched(void *context, const struct fetch_report *report)
{
    struct import_task *self = context;
    self->fetch = NULL;
    if (report->outcome == FETCH_DONE) {
        box_task_work(&self->task);
        return;
    }
    self->task.status = refuse_download(self, report);
    box_task_end(&self->task);
}

static void after_round(struct box_task *task)
{
    struct import_task *self = (struct import_task *)task;
    if (task->status != INBOX_DOWNLOAD) {
        box_task_end(task);
        return;
    }
    struct error *err = &task->refusal.error;
    const struct policy_profile *profile =
        task->run->closing ? NULL : session_profile(task->run->session, err);
    uint64_t room = MIN(task->quota.file_size, task->quota.size - self->download.used.size);
    if (profile)
        self->fetch = fetch_start(self->download.attachment->url, &profile->network, room,
                                  self->download.fd, on_fetched, self, err);
    if (!self->fetch) {
        task->status = error_value(err->number);
        box_task_end(task);
    }
}

static void abort_fetch(struct box_task *task)
{
    struct import_task *self = (struct import_task *)task;
    if (self->fetch)
        fetch_abort(self->fetch);
}

static void clear(struct box_task *task)
{
    struct import_task *self = (struct import_task *)task;
    close_fd(&self->download.fd);
    free(self->inbox);
    free(self->shown_as);
}

int box_inbox_import(struct request *request, struct error *err)
{
    static const struct box_task_kind kind = {
        sizeof(struct import_task), box_task_work, import_round, after_round, abort_fetch, clear};
    struct import_task *self = box_task_for_bound_run(&kind, request, err);
    if (!self)
        return error_value(err->number);
    self->inbox = box_host_path(self->task.run, "inbox");
    self->shown_as = box_shown_path(self->task.run, "inbox");
    self->download.fd = -1;
    if (!self->inbox || !self->shown_as) {
        error_system(err, ENOMEM, "cannot import");
        return box_task_discard(&self->task, err);
    }
    box_task_submit(&self->task);
    return 0;
}
