/* The handlers of the table in op_group.c, and what they share. */
#pragma once

#include "sidecar/box/quota.h"
#include "sidecar/run/run.h"

int box_acquire(struct request *request, struct error *err);
int box_run_open(struct request *request, struct error *err);
int box_run_bind(struct request *request, struct error *err);
int box_run_close(struct request *request, struct error *err);
int box_inbox_import(struct request *request, struct error *err);
int box_outbox_export(struct request *request, struct error *err);
int box_artifact_take(struct request *request, struct error *err);

/* The run that the request names, if it is bound and its profile is in force; it is charged. */
struct run *box_bound_run(struct request *request, struct box_quota *quota, struct error *err);
/* A bound run's "inbox" or "outbox": on the host, and as a sandbox sees it. The caller frees. */
char *box_host_path(const struct run *run, const char *box);
char *box_shown_path(const struct run *run, const char *box);
