/* The file that names the snapshot under a layer. Failure is a negative errno value. */
#pragma once

#include "draft/snapshot/batch.h"

struct pin {
    struct batch_ref root;
    uint64_t serial; /* layers that were pinned together have the same */
    bool is_fixed;   /* by --pin: it does not follow the host's edits */
    char *host_dir;
    /* For each worktree in the source: its path, and what its HEAD was. Each is ended by a NUL. */
    struct buffer heads;
};

void pin_free(struct pin *pin);
#define PIN(name) AUTO(pin_free) struct pin name = {0}

/* `name` is usually FORMAT_PIN. -ENOENT if there is none, and -EPROTO for a newer format. */
must_check int pin_read(int dir, const char *name, struct pin *pin);
/* Replaces the file in one step. */
must_check int pin_write(int dir, const char *name, const struct pin *pin);
/* Fills `err` for a failure to read the pin or the snapshot of `host_dir`, and returns `number`. */
int pin_fail(int number, const char *host_dir, struct error *err);
