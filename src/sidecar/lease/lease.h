/*
 * Leased tools. lease.c creates and ends leases; tool_calls.c carries tool calls and their answers.
 */
#pragma once

#include "sidecar/session/session.h"

enum {
    LEASES_MAX = 64,
    LEASE_SECONDS = 30 * 60,
    LEASE_CALLS_MAX = 128,
    LEASE_CALL_BYTES_MAX = 256 << 10,
};

/* It ends before its holder and its session do. */
struct lease {
    char name[NAME_LIMIT + 1]; /* unique among the leases of its holder's client */
    struct caller *holder;
    struct session *session;
    json_t *tools; /* by name */
    json_t *flags; /* NULL if none were given */
    unsigned calls_made;
    struct tool_call *calls; /* not answered yet */
    struct event *expiry;
    struct lease *prev, *next;
};

extern struct lease *leases;

/* A name that no earlier sidecar has used either, so a late answer cannot match a new call. */
struct lease_token {
    char text[24];
};
struct lease_token lease_new_token(void);

struct lease *lease_offering(const struct session *session, const char *tool);
void lease_fail_calls(struct lease *lease, const struct error *err);
must_check int lease_check_size(struct request *request, const json_t *value, const char *what,
                                struct error *err);

int lease_handle_list(struct request *request, struct error *err);
int lease_handle_call(struct request *request, struct error *err);
int lease_handle_result(struct request *request, struct error *err);
