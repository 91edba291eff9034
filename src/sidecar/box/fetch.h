/*
 * Fetching a URL for a session. A child, `sbxfs-fetch`, does it: so no thread waits for a slow
 * server, and libcurl and what it parses stay out of the sidecar.
 *
 * The child reads wire fields from stdin (the URL, the limit, the network's mode and hosts), writes
 * the content to stdout, and ends by writing a struct fetch_report to FETCH_REPORT_FD.
 */
#pragma once

#include "policy/policy.h"

enum {
    FETCH_REPORT_FD = 3
};

enum fetch_outcome {
    FETCH_FAILED,
    FETCH_REFUSED, /* by the network list */
    FETCH_TOO_LARGE,
    FETCH_DONE,
};

/* It never holds the URL, whose path or query is often a secret. */
struct fetch_report {
    enum fetch_outcome outcome;
    uint64_t size;  /* for FETCH_TOO_LARGE, as much as is known */
    char host[280]; /* HOST:PORT of the last request, or "" */
    char message[512];
};

struct fetch;

/* Writes at most `limit` bytes to `fd`. `done` is called once, later; the fetch is then gone. */
struct fetch *fetch_start(const char *url, const struct policy_network *network, uint64_t limit,
                          int fd, void (*done)(void *context, const struct fetch_report *report),
                          void *context, struct error *err);
/* Makes it end soon, as FETCH_FAILED. */
void fetch_abort(struct fetch *fetch);
