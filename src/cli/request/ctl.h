/* `sbxfs ctl` and its two ways to the sidecar: the owner's socket, and a sandbox's /.sbx. */
#pragma once

#include <poll.h>

#include "base/command.h"
#include "base/json.h"

int ctl_main(const struct arguments *args);

enum {
    CTL_WATCH_MAX = 256,
};

struct ctl_way {
    /* The request is borrowed. A failure with a code concerns that request alone. */
    int (*send)(struct ctl_way *way, json_t *request, struct error *err);
    /* Whether send() may be called now. */
    bool (*has_room)(const struct ctl_way *way);
    /* Fills in what to wait for, and returns how many: at most CTL_WATCH_MAX. */
    size_t (*watch)(const struct ctl_way *way, struct pollfd *watched);
    /* After poll(2) on those: gives each reply and event, borrowed, to `deliver`. */
    int (*serve)(struct ctl_way *way, const struct pollfd *watched, struct error *err);
    void (*close)(struct ctl_way *way);

    size_t limit; /* of one request */
    void (*deliver)(void *context, json_t *message);
    void *context;
};

struct ctl_way *ctl_open_socket(const char *policy, struct error *err);
struct ctl_way *ctl_open_inside(struct error *err);
