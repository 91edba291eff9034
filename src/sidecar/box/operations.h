/* The handlers of the table in op_group.c, and what they share. */
#pragma once

#include "sidecar/box/task.h"

int box_acquire(struct request *request, struct error *err);
int box_run_open(struct request *request, struct error *err);
int box_run_bind(struct request *request, struct error *err);
int box_run_close(struct request *request, struct error *err);
int box_inbox_import(struct request *request, struct error *err);
int box_outbox_export(struct request *request, struct error *err);
int box_artifact_take(struct request *request, struct error *err);
int box_artifact_return(struct request *request, struct error *err);

/* A task for the request's run, if it is bound and its profile is in force; it is charged. */
void *box_task_for_bound_run(const struct box_task_kind *kind, struct request *request,
                             struct error *err);
/* A bound run's "inbox" or "outbox": on the host, and as a sandbox sees it. The caller frees. */
char *box_host_path(const struct run *run, const char *box);
char *box_shown_path(const struct run *run, const char *box);
