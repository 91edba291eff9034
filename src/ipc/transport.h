/* Requests to the sidecar without blocking: over the owner's socket, or a sandbox's /.sbx. */
#pragma once

#include <poll.h>

#include "base/error.h"
#include "base/json.h"

enum {
    TRANSPORT_WATCH_MAX = 256,
};

struct ipc_transport {
    /* The request is borrowed. A failure with a code concerns that request alone. */
    int (*send)(struct ipc_transport *transport, json_t *request, struct error *err);
    /* Whether send() may be called now. */
    bool (*has_room)(const struct ipc_transport *transport);
    /* Fills in what to wait for, and returns how many: at most TRANSPORT_WATCH_MAX. */
    size_t (*watch)(const struct ipc_transport *transport, struct pollfd *watched);
    /* After poll(2) on those: gives each reply and event, borrowed, to `deliver`. */
    int (*serve)(struct ipc_transport *transport, const struct pollfd *watched, struct error *err);
    void (*close)(struct ipc_transport *transport);

    size_t limit; /* of one request */
    void (*deliver)(void *context, json_t *message);
    void *context;
};

struct ipc_transport *transport_open_socket(const char *policy, struct error *err);
struct ipc_transport *transport_open_inside(struct error *err);
