/*
 * The hub: one event loop that passes clients' requests to the runners that poll it.
 *
 * A request becomes a command in a runner's queue, which lives in memory only. A hub that dies
 * takes the clients' connections with it, and admits none of its old commands afterwards; what
 * makes a client's retry safe is the journal beside the workspace.
 */
#pragma once

#include "base/table.h"
#include "http/server.h"
#include "hub/store.h"

enum {
    HUB_QUEUED = 64,     /* for each runner: commands that it has not started */
    HUB_COMMANDS = 1024, /* for each runner: all commands */
    HUB_CHANNELS = 64,   /* for each runner */
    HUB_LEASES = 64,     /* for each runner */
    HUB_JOINED = 256,    /* the default limit on runners that join */
    HUB_BAD_TOKENS = 20, /* from one peer in a minute */
};

/* Milliseconds. */
struct hub_timers {
    int64_t poll, redeliver, expire, offline, head, idle, keep;
};

#define HUB_DEFAULT_TIMERS                                                                         \
    {                                                                                              \
        15000, 5000, 30000, 35000, 10000, 60000, 300000                                            \
    }

/* Who may enrol itself as a runner. The pointers are borrowed. */
struct hub_join {
    struct sha256_digest token; /* empty if nobody may */
    json_t *profiles;
    const char *prefix; /* of the names */
    unsigned limit;     /* on the runners that have joined and are not revoked */
};

struct hub_options {
    struct hub_timers timers;
    bool require_confinement;
    SSL_CTX *tls; /* borrowed; NULL for plain HTTP */
    struct hub_join join;
    struct sha256_digest metrics_token; /* empty if the metrics are public */
    int64_t artifact_quota;             /* of a client whose grant has none; 0 for no limit */
};

/* What runners and clients share; the first field of both. One lasts as long as the hub. */
struct hub_member {
    struct hub *hub;
    char name[NAME_LIMIT + 1];
    bool revoked;
    bool stored; /* the last reading of the store found it */
    struct sha256_digest token;
    json_t *grant; /* NULL for the owner, who has everything */
    struct http_account account;
    UT_hash_handle hh;
    struct hub_member *next_removed;
};

struct hub_runner {
    struct hub_member member;
    char instance[NAME_LIMIT + 1];
    int64_t epoch;
    json_t *report; /* its features and profiles; NULL while it is offline */
    bool outdated;  /* it last spoke a version of the protocol that this hub does not */
    int64_t heard_ms;
    uint64_t chosen; /* when it last got a new session or box, on hub->sequence */

    struct exchange *poll;
    int64_t poll_ms;
    struct queued_command *commands; /* oldest first */
    struct hub_channel *channels;
    int64_t channels_version, channels_seen;
};

struct hub_client {
    struct hub_member member;
    struct event_log *events; /* NULL until the first event or follower */
    json_t *tombstones;       /* names of closed channels and revoked leases, oldest first */
};

struct hub_counters {
    uint64_t succeeded, failed, redelivered, epochs, bad_tokens, events, artifact_bytes;
};

struct hub {
    struct hub_options options;
    struct hub_store *store;
    struct http_server *server;
    struct event *tick;
    int artifacts;                        /* the directory */
    struct hub_member *runners, *clients; /* tables by name; the owner is among the clients */
    struct hub_member *removed; /* former runners, whose accounts connections may still use */
    bool members_stale;         /* the store must be read again, as after a failed reading */
    char boot[17];              /* random: no command of an earlier hub has one of our ids */
    uint64_t sequence;
    int64_t cleaned_ms;
    struct hub_counters counters;
    struct bad_token_count {
        int64_t since_ms;
        unsigned bad_tokens;
    } bad_token_counts[4096]; /* by a keyed hash of the peer */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define HUB_EACH(type, variable, table)                                                            \
    for (type *variable = (type *)(table); variable; variable = variable->member.hh.next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* An authenticated request with its body, as a route's handler gets it. The handler answers. */
struct hub_call {
    struct hub *hub;
    struct exchange *exchange;
    char id[NAME_LIMIT + 1];   /* from the path */
    struct hub_client *client; /* on a client's routes */
    struct hub_runner *runner; /* on a runner's routes */
    const char *body;
    size_t length;
};

/* Opens the store in `dir`. The caller adds listening sockets to hub->server. */
struct hub *hub_new(struct event_base *base, const char *dir, const struct hub_options *options,
                    struct error *err);
void hub_free(struct hub *hub); /* accepts NULL */

/* A runner's message; or NULL, and the call is answered. */
json_t *hub_parse_message(const struct hub_call *call);
/* Logs a failure of the hub's own, and answers 503 without its details. */
void hub_refuse_failure(struct exchange *exchange, const struct error *err);
/* "limit_exceeded" for one of the limits on a runner. The limit is kept in err->number. */
int hub_limit_error(struct error *err, const struct hub_runner *runner, int limit,
                    const char *what);
