/* Starting bubblewrap: the only place where a sandbox comes into being. */
#pragma once

#include "sandbox/cgroup.h"
#include "sandbox/supervisor/sandbox.h"

struct bubblewrap {
    pid_t pid;             /* also its process group, until sbxfs-init leaves that; 0 if none */
    int init;              /* the socket to sbxfs-init; it receives with credentials */
    int messages;          /* a non-blocking pipe with bubblewrap's standard error */
    struct cgroup *cgroup; /* or NULL */
};

/* `bwrap` holds what was made so far, on failure too. */
must_check int bubblewrap_start(struct sandbox *box, struct bubblewrap *bwrap, struct error *err);
