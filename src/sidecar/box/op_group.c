/* The operations on boxes, runs, inboxes and outboxes. */
#include "sidecar/box/boxes.h"
#include "sidecar/box/operations.h"

static const struct field acquire_fields[] = {
    {"reuse_key", FIELD_STRING, true},
    {"profile", FIELD_NAME},
    {NULL},
};
static const struct field open_fields[] = {
    {"run", FIELD_NAME},
    {"session", FIELD_NAME},
    {"attachments", FIELD_ARRAY},
    {NULL},
};
static const struct field bind_fields[] = {
    {"run", FIELD_NAME, true},
    {"session", FIELD_NAME, true},
    {NULL},
};
static const struct field close_fields[] = {{"run", FIELD_NAME, true}, {NULL}};
static const struct field import_fields[] = {{"run", FIELD_NAME}, {"refs", FIELD_STRINGS}, {NULL}};
static const struct field export_fields[] = {{"run", FIELD_NAME}, {"paths", FIELD_STRINGS}, {NULL}};
static const struct field take_fields[] = {
    {"run", FIELD_NAME, true},
    {"ids", FIELD_STRINGS},
    {"to", FIELD_STRING},
    {NULL},
};

static const struct field return_fields[] = {
    {"run", FIELD_NAME, true},
    {"ids", FIELD_STRINGS, true},
    {NULL},
};

static const struct operation operations[] = {
    {"box.acquire", CALLER_OUTSIDE, acquire_fields, box_acquire, OPERATION_AFTER_RELOAD},
    {"run.open", CALLER_OUTSIDE, open_fields, box_run_open},
    {"run.bind", CALLER_OUTSIDE, bind_fields, box_run_bind},
    {"run.close", CALLER_OUTSIDE, close_fields, box_run_close, OPERATION_WHEN_REVOKED},
    {"inbox.import", CALLER_ANY, import_fields, box_inbox_import},
    {"outbox.export", CALLER_ANY, export_fields, box_outbox_export, OPERATION_WHEN_STOPPING},
    {"artifact.take", CALLER_OUTSIDE, take_fields, box_artifact_take, OPERATION_WHEN_STOPPING},
    /* From a runner whose upload has failed. A hub passes on no such request. */
    {"artifact.return", CALLER_HUB, return_fields, box_artifact_return, OPERATION_WHEN_STOPPING},
    {NULL},
};

static int start(struct error *err)
{
    int result = boxes_start(err);
    if (result >= 0)
        box_tasks_start();
    return result;
}

static void run_closed(struct run *run)
{
    box_tasks_run_closed(run);
    boxes_used(run->session);
}

const struct op_group box_op_group = {
    .operations = operations,
    .features = (const char *const[]){"boxes", "artifacts", NULL},
    .start = start,
    .session_closed = boxes_session_closed,
    .run_closed = run_closed,
    .policy_reloaded = boxes_stop_idle,
};
