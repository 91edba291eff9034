/* What the hub and the runner agree on. sbxfs-protocol(7) describes the messages. */
#pragma once

#include "base/json_large.h"

enum {
    PROTOCOL_VERSION = 1,
    PROTOCOL_CHUNK = 512 << 10,     /* of an artifact */
    PROTOCOL_BATCH = 256 << 10,     /* a message takes no further item once it is this long */
    PROTOCOL_EVENT_LIMIT = 2 << 20, /* the longest message of events */
};

#define PROTOCOL_RUNNER_PATH "/api/runner/v1/"
#define PROTOCOL_ARTIFACT_PATH "/api/v1/artifacts/"
/* The hub's event for a streaming exec that it has admitted. */
#define PROTOCOL_STARTED "exec.started"

/* The runner itself finds out about this feature. The sidecar reports the others. */
#define FEATURE_CONFINEMENT "network-confinement"
/* Changing real files, and the like. Both the runner's config and the client's grant must name it.
 */
#define FEATURE_APPLY "apply"
/* Every feature that this version knows; NULL ends the list. */
extern const char *const protocol_features[];

enum operation_flags {
    OP_STOPS = 1 << 0,      /* it starts no work, so it is allowed to a revoked client */
    OP_CHANNEL = 1 << 1,    /* it cannot outlive its channel */
    OP_UNKEYED = 1 << 2,    /* it leaves nothing behind that a restart could repeat */
    OP_ANYWHERE = 1 << 3,   /* the hub may choose the runner */
    OP_NAMES_EXEC = 1 << 4, /* its field "exec" is the id of another request */
    OP_UPLOADS = 1 << 5,    /* the items of its result go to the hub */
    OP_SERVES = 1 << 6,     /* it serves running work, so a draining runner takes it */
};

/* How a request travels. What it may say and do is the sidecar's business. */
struct remote_operation {
    const char *name;
    unsigned flags;
    const char *feature; /* that it needs, or NULL */
};

/* All that a hub's client may ask for. A row without a name ends it. */
extern const struct remote_operation protocol_operations[];
/* NULL if a hub's client may not ask for it. */
const struct remote_operation *protocol_operation(const char *name);
/* The operation's flags, with those that follow from the request's fields. */
unsigned protocol_flags(const json_t *request);

/* The features that a request needs, with NULL in the places left over. */
struct protocol_needs {
    const char *features[4];
};
struct protocol_needs protocol_needs_of(const json_t *request);

/* An error reply without an id. NULL when out of memory. */
json_t *protocol_failure(const char *code, const char *format, ...) printf_like(2, 3);

/* A peer's message: an object whose strings may hold NUL. NULL if it is none, or too intricate. */
json_t *protocol_parse(const char *text, size_t length);

/* The string at `key`; "" if there is none. */
const char *protocol_text(const json_t *object, const char *key);
/* Whether an array holds this string. */
bool protocol_lists(const json_t *array, const char *text);
/* A new array: the features that are on in a runner's report. */
json_t *protocol_features_on(const json_t *report);
