/* What one sandbox holds and runs. Without a `workspace` it has only the system's files. */
#pragma once

#include "base/text.h"
#include "base/wire.h"
#include "policy/policy.h"

/* Owned strings; `= {0}` is empty. Once there are any, `items` ends with NULL. */
struct launch_list {
    char **items;
    size_t count;
};

enum ssh_agent_use {
    SSH_AGENT_NONE,
    SSH_AGENT_IF_ANY,
    SSH_AGENT_REQUIRED,
};

enum network_sharing {
    NETWORK_UNSHARED,
    NETWORK_FIRST, /* no other sandbox is in the namespace yet */
    NETWORK_JOINED,
};

enum {
    NETWORK_SLOTS = 16
};

/* Every string is the spec's own. Start from `= {0}`, and end with launch_spec_free(). */
struct launch_spec {
    /* Set by plan_fill_spec(). */
    char *workspace; /* the state folder: the sandbox is killed when its daemon dies */
    char *session, *run;
    char *view;                 /* where the session's DAEMON_VIEW_SANDBOX is mounted */
    char *cached_view;          /* the same with DAEMON_ATTACH_CACHED, or NULL */
    struct launch_list cached;  /* the paths in a view that must be reached through that one */
    char *home;                 /* the host folder behind HOME; made if it is missing */
    char *tmp;                  /* from tmpdir_create(); removed once the last process is gone */
    struct launch_list mounts;  /* the outermost mounts' workspace paths */
    struct launch_list extras;  /* where the sandbox has runs/RUN/extra/0, 1, ... */
    struct launch_list written; /* those of them that are --write paths */
    struct launch_list system;  /* more read-only host directories */
    struct launch_list masked;  /* host paths that no system directory may show */
    struct launch_list pass;    /* more variables to take from the starter's environment */
    struct launch_list presets; /* their names; the supervisor adds what they give */
    uint64_t builtin;           /* 1 under the built-in policy, whose advice differs */
    uint64_t session_id;
    /* The host's real paths of the directory mounts and then of the extras, and the sandbox's. */
    struct launch_list sources, source_paths;
    struct launch_list writable; /* those of `sources` that a session may write */
    struct launch_list sockets;  /* absolute paths, the same on the host and in the sandbox */
    uint64_t ssh_agent;          /* an enum ssh_agent_use */
    struct launch_list caller_variables; /* see sandbox/caller_variables.h */
    uint64_t uid, gid;
    uint64_t memory, processes, disk; /* 0 for no limit */

    /* Set by plan_fill_spec() too, and then the caller's to change. */
    uint64_t network; /* an enum network_mode */
    struct launch_list hosts;
    struct launch_list publish; /* [HOSTPORT:]PORT */
    struct launch_list env;     /* NAME=VALUE, credentials included; the last of a name wins */
    uint64_t timeout_ms;        /* 0 for none */
    uint64_t umask;             /* 022: the sidecar's own is stricter than a command expects */

    struct launch_list credentials; /* see sandbox/credentials.h */

    /* The caller's. */
    struct launch_list argv;
    struct launch_list lent; /* sbxfs's own files and folders, read-only under their own paths */
    char *cwd;               /* in the sandbox; NULL is HOME */
    uint64_t keep_children;
    uint64_t leaves_ports;  /* to the commands of its `exec` requests; they only have to be free */
    uint64_t keep_tmp;      /* other commands share `tmp`, so it is left to a later sweep */
    uint64_t reports_start; /* there is to be a LAUNCH_STARTED */
    /*
     * An enum network_sharing. If set, the sandbox is in launch_io's `network` namespace. It still
     * has its own proxy, resolver and sbxfs-via, at the addresses of `network_slot`, which is below
     * NETWORK_SLOTS and which no other sandbox there has.
     */
    uint64_t shares_network, network_slot;

    bool failed; /* an allocation failed; launch_start() and launch_spec_encode() then refuse */
};

static inline struct policy_strings launch_list_strings(const struct launch_list *list)
{
    return (struct policy_strings){(const char *const *)list->items, list->count};
}

/* Whether `part`, a path in a view, must be reached through `cached_view`. */
bool launch_spec_is_cached(const struct launch_spec *spec, const char *part);

/* These copy the text, and set spec->failed if they cannot. */
void launch_spec_add(struct launch_spec *spec, struct launch_list *list, const char *text);
void launch_spec_add_all(struct launch_spec *spec, struct launch_list *list,
                         struct policy_strings from);
void launch_spec_printf(struct launch_spec *spec, struct launch_list *list, const char *format, ...)
    printf_like(3, 4);
void launch_spec_set(struct launch_spec *spec, char **field, const char *text);
void launch_list_clear(struct launch_list *list);
void launch_spec_free(struct launch_spec *spec);

/* It holds the credentials, so it belongs in no log. */
void launch_spec_encode(const struct launch_spec *spec, struct buffer *out);
must_check int launch_spec_decode(struct launch_spec *spec, struct wire *in, struct error *err);

#define autospec AUTO(launch_spec_free)
