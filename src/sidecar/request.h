/*
 * Callers, their requests, and the rows of the operation table. In src/sidecar, a "client" is
 * always a client of a hub, whose requests a runner passes on.
 */
#pragma once

#include "base/table.h"
#include "sidecar/sidecar.h"

enum {
    CLIENT_LIMIT = 128,          /* bytes in the name of a hub's client */
    REQUESTS_IN_FLIGHT_MAX = 64, /* for each session */
};

enum caller_kind {
    CALLER_SESSION = 1,
    CALLER_OWNER = 2,
    CALLER_HUB = 4,
    CALLER_OUTSIDE = CALLER_OWNER | CALLER_HUB,
    CALLER_ANY = CALLER_SESSION | CALLER_OUTSIDE,
};

struct transport {
    /* Delivers a reply or event, borrowed. */
    void (*send)(struct caller *caller, json_t *message);
    /* Bytes that were sent and that the other end has not taken yet. May be NULL. */
    size_t (*backlog)(const struct caller *caller);
};

/* An owner's connection, a hub's client on one, or a session's control directory. */
struct caller {
    enum caller_kind kind;
    /* Whose sessions and runs it makes and may use: "" for the owner, who may use anyone's. */
    char client[CLIENT_LIMIT + 1];
    /* Hub: arrays of the profiles that it may use and of its artifact roots, as last sent. */
    json_t *profiles, *artifact_roots;
    char client_id[NAME_LIMIT + 1]; /* hub: for the request that is being dispatched */
    struct session *session;        /* CALLER_SESSION: a reference, which caller_close() drops */
    char run[NAME_LIMIT + 1];       /* whose /.sbx it writes to; "" through a bare mount */
    pid_t pid;                      /* owner: the process that connected; 0 if unknown */
    const struct transport *transport;
    void *context; /* for the transport's own use */
    struct request *requests;
    bool allows_revoked_profile; /* while an OPERATION_WHEN_REVOKED handler runs */
    UT_hash_handle hh;           /* hub: among the clients of its connection */
};

struct caller *caller_new(enum caller_kind kind, const struct transport *transport, void *context);
/*
 * Tells its pending requests and the groups of operations, and frees it. The transport is not used
 * again.
 */
void caller_close(struct caller *caller);
/* Sends `event`, which it takes over, outside any request. */
void caller_send(struct caller *caller, json_t *event);
size_t caller_backlog(const struct caller *caller);
/* For transports: the backlog has fallen, so call `on_drain` of the pending requests. */
void caller_drained(struct caller *caller);
bool caller_may_use_profile(const struct caller *caller, const char *profile);
/* Its pending request with this id, or NULL. */
struct request *caller_find_request(const struct caller *caller, const char *id);

enum field_type {
    FIELD_STRING, /* without NUL characters */
    FIELD_NAME,   /* a string that follows NAME_RULE */
    FIELD_TEXT,   /* any string */
    FIELD_DIGEST, /* a FIELD_STRING that is never null, which would turn its check off */
    FIELD_BOOL,
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_STRINGS, /* an array of FIELD_STRING */
    FIELD_ARRAY,
    FIELD_OBJECT,
    FIELD_ANY,
};

/* A null counts as absent and is removed, except from a FIELD_ANY or FIELD_DIGEST. */
struct field {
    const char *name; /* NULL ends a list */
    enum field_type type;
    bool required;
};

/* Checks an object against two lists, which may be NULL. Fails with invalid_request. */
must_check int fields_check(json_t *object, const struct field *common, const struct field *fields,
                            const char *what, struct error *err);

enum {
    OPERATION_WHEN_REVOKED = 1, /* a client may use it on its sessions of a profile that it lost */
    OPERATION_UNCOUNTED = 2, /* it gets past a session's limit on requests in flight: exec.abort */
    OPERATION_INTERNAL = 4,  /* between the programs of one build; not a part of the protocol */
    OPERATION_WHEN_STOPPING = 8, /* the owner may use it while the workspace is stopping */
    OPERATION_AFTER_RELOAD = 16, /* a changed policy is put in force before its handler runs */
    OPERATION_AFTER_FLUSH = 32,  /* it waits for daemon_events_flush(), and may lose its caller */
};

struct operation {
    const char *name;
    unsigned callers;           /* caller_kind bits */
    const struct field *fields; /* besides id, op and idempotency_key; may be NULL */
    /*
     * A negative errno value refuses the request with `err` (without a code: "unavailable"), and
     * promises that it had no effect. With 0 the handler must end the request exactly once, before
     * it returns or at any later time, with request_reply(), request_fail() or request_refuse().
     */
    int (*handle)(struct request *request, struct error *err);
    unsigned flags;
};

struct request {
    const struct operation *operation;
    struct caller *caller; /* NULL once it has gone; replies and events are then dropped */
    bool is_from_hub;      /* known also once the caller has gone */
    json_t *body;
    const char *id; /* NULL if the owner left it out */
    /* Of an exec through a hub, where `id` is the hub's: the client's own id, or "". */
    char client_id[NAME_LIMIT + 1];
    int fd;          /* a descriptor that came with it, closed at its end unless stolen; or -1 */
    json_t *details; /* a handler may set it before it refuses; released with the request */

    /*
     * For the handler to set. After `on_cancel` (the caller is going) it must still end the
     * request.
     */
    void *context;
    void (*on_cancel)(struct request *request);
    void (*on_drain)(struct request *request);

    /*
     * For the journal to set. If set, it gets the finished reply ({"ok":...}, no id yet; it takes
     * it over) in place of the caller, and calls request_deliver() when it sees fit. `refused` says
     * that the request had no effect.
     */
    void (*intercept)(struct request *request, json_t *reply, bool refused);
    void *intercept_context;

    int (*after_reload)(struct request *request, struct error *err); /* see reload.h */
    struct session *charged;
    struct request *prev, *next;             /* of its caller */
    struct request *queue_prev, *queue_next; /* see request_enqueue() */
};

/* Checks and runs a request. It takes over `body` and `fd`, and sends exactly one reply. */
void request_dispatch(struct caller *caller, json_t *body, int fd);
/* For the journal: calls the handler, and turns a refusal into a reply. */
void request_execute(struct request *request);
/* For the journal: adds the id to `reply`, which it takes over, sends it and frees the request. */
void request_deliver(struct request *request, json_t *reply);

/* A queue of requests that wait for the same thing. A request is in at most one at a time. */
void request_enqueue(struct request **queue, struct request *request);
struct request *request_dequeue(struct request **queue);

/* Counts the request against the session's limit until it ends. Done already for a session's. */
must_check int request_charge(struct request *request, struct session *session, struct error *err);

/* A field's value; NULL, false or `fallback` if it is absent. */
json_t *request_get(const struct request *request, const char *name);
const char *request_string(const struct request *request, const char *name);
bool request_bool(const struct request *request, const char *name);
json_int_t request_integer(const struct request *request, const char *name, json_int_t fallback);

/* Fails with limit_exceeded, and sets request->details to `limit`, `actual` and `remaining`. */
int request_over_limit(struct request *request, uint64_t limit, uint64_t actual, uint64_t remaining,
                       struct error *err, const char *format, ...) printf_like(6, 7);

/* Sends {"id","event":name} with the members of `fields`, which it takes over (may be NULL). */
void request_event(struct request *request, const char *name, json_t *fields);
/* These end the request. A NULL `result` counts as out of memory; they take over the JSON. */
void request_reply(struct request *request, json_t *result);
void request_fail(struct request *request, const struct error *err, json_t *details);
/* As request_fail() with request->details, for a request that had no effect. */
void request_refuse(struct request *request, const struct error *err);
/* Replies {} or fails: a `done` for session_close() and the like. */
void request_complete(void *request, const struct error *err);
/*
 * Makes an error fit for a hub's client. One without a code is a failure of sbxfs itself. If it
 * names a path, it goes to the log of `session`, or without one to the workspace's, and is
 * replaced. request_fail() and request_refuse() do this by themselves.
 */
void error_hide_host_paths(struct error *err, struct session *session, const char *action);
/* {"ok":false,"error":{...}}. It takes over `details`, which may be NULL. */
json_t *reply_from_error(const struct error *err, json_t *details);
