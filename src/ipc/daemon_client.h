/*
 * Admin calls to a workspace's daemon. Each blocks for one answer, and a client serves one
 * thread; any number of clients may be open. The daemon keeps what it was told when a client goes.
 *
 * The daemon is started as `sbxfs-daemon WORKSPACE`, with the listening LAYOUT_DAEMON_SOCKET as
 * descriptor 3, the workspace's lock as 4, and LAYOUT_POLICY_SNAPSHOT in place by the first
 * daemon_put_session(). It runs until SIGTERM. It mounts and unmounts nothing, and never decides to
 * stop.
 */
#pragma once

#include "ipc/draft_changes.h"
#include "policy/policy.h"

struct daemon_client;

struct daemon_client *daemon_connect(const char *workspace, struct error *err);
void daemon_disconnect(struct daemon_client *client); /* accepts NULL */
/* The socket. Between calls it becomes readable only when the daemon has died. */
int daemon_client_fd(const struct daemon_client *client);

enum {
    DAEMON_GROUPS_MAX = 256
};

/*
 * Looks up the groups of the profile's user, if it has one, and tells the daemon, which may not ask
 * a name service over the network. daemon_put_session() and daemon_reload() use the last answer.
 */
must_check int daemon_put_groups(struct daemon_client *client, const struct policy_profile *profile,
                                 struct error *err);

struct daemon_session {
    uint64_t id; /* never used twice; names its folder (ipc/layout.h) */
    const char *name;
    const char *profile;
    bool narrowed;
    const struct policy_allow *allow;
    size_t allow_count;
    struct policy_strings approved;
    bool draft;
    bool audit_reads;    /* besides the policy's own setting */
    const char *overlay; /* see policy/compose/overlay.h */
    size_t overlay_length;
};

/*
 * Makes a session known, or brings it up to date: only `approved`, `audit_reads` and `overlay` may
 * change. It opens the sources, so call it before mounting. The daemon makes the session's private,
 * draft and memory folders.
 */
must_check int daemon_put_session(struct daemon_client *client,
                                  const struct daemon_session *session, struct error *err);
/* Cuts off its connections and forgets it. It removes no files. Unknown is no error. */
must_check int daemon_drop_session(struct daemon_client *client, uint64_t session,
                                   struct error *err);

enum daemon_view {
    /* A bare mount: the workspace's "/" with .sbx in it. */
    DAEMON_VIEW_WORKSPACE,
    /* A bare mount of the built-in policy: its directory, with .sbx in it. */
    DAEMON_VIEW_ORIGIN,
    /*
     * What sandboxes bind from. Its root must never be shown to one:
     *   files/...           the workspace's "/": bind each outermost mount from here
     *   home                the session's home under its disk limit (only if it has one)
     *   runs/RUN/control    that run's /.sbx
     *   runs/RUN/tmp        its `tmp` under the disk limit (only if the session has one)
     *   runs/RUN/extra/N    its Nth --read or --write path
     *   runs/RUN/save/N     see daemon_put_save_dir()
     */
    DAEMON_VIEW_SANDBOX,
};

enum daemon_attach_flags {
    DAEMON_ATTACH_SHARED = 1,
    /* Each directory shows DAEMON_FOREIGN_UID as its owner, so git trusts no repository there. */
    DAEMON_ATTACH_NO_GIT = 2,
    /*
     * For `io: cached`, with DAEMON_VIEW_SANDBOX: the kernel opens files without asking, and keeps
     * their locks to itself. Such a connection has no control directory, and changes only drafts
     * and private mounts.
     */
    DAEMON_ATTACH_CACHED = 4,
};

enum {
    DAEMON_FOREIGN_UID = 65533 /* below nobody's, and still mapped in most containers */
};

/*
 * Serves the mounted /dev/fuse descriptor `fd`, which the caller still has to close. Mount with
 * rootmode=40000, and with default_permissions only for a bare mount with allow_other: then set
 * DAEMON_ATTACH_SHARED. The connection ends when its last mount is gone, or at daemon_detach().
 */
must_check int daemon_attach(struct daemon_client *client, uint64_t session, enum daemon_view view,
                             unsigned flags, int fd, uint64_t *connection, struct error *err);
/* Cuts a connection off; whatever still uses it gets ENOTCONN. Unknown is no error. */
must_check int daemon_detach(struct daemon_client *client, uint64_t connection, struct error *err);

struct daemon_extra {
    const char *path;   /* where the sandbox has it */
    const char *source; /* its real path on the host */
    enum access access;
};

struct daemon_run {
    uint64_t session;
    const char *name; /* unique in the session */
    const char *tmp;  /* the host directory behind runs/RUN/tmp, or NULL */
    const struct daemon_extra *extras;
    size_t extra_count;
    /* What the outbox may hold: one file's bytes, files, and bytes in all. */
    uint64_t outbox_file_size, outbox_files, outbox_size;
};

/*
 * Makes a run known; again, it updates the outbox limits and `tmp`. Its inbox and outbox are the
 * session's "runs/NAME/inbox" and "runs/NAME/outbox", which the daemon makes if they are missing.
 * They are never cached, so the sidecar may change them directly.
 */
must_check int daemon_put_run(struct daemon_client *client, const struct daemon_run *run,
                              struct error *err);
must_check int daemon_drop_run(struct daemon_client *client, uint64_t session, const char *name,
                               struct error *err);
/*
 * Serves the host directory `storage`, which the run's sandbox has at `path`, with the run's
 * --write files below `path` in their places. Returns its N in runs/RUN/save/N.
 */
must_check int daemon_put_save_dir(struct daemon_client *client, uint64_t session, const char *run,
                                   const char *path, const char *storage, struct error *err);
/* Records a denial for each of those files that the run has removed and not replaced. */
int daemon_record_absent(struct daemon_client *client, uint64_t session, const char *run,
                         struct error *err);

/*
 * Returns once every change made on the host so far shows in the session (0: in all of them).
 * Fails, naming the mount, if a source that the session may use is gone or does not answer.
 */
must_check int daemon_sync(struct daemon_client *client, uint64_t session, struct error *err);
/* Only the part of that which lays each draft over the snapshot that its pin names now. */
must_check int daemon_take_pins(struct daemon_client *client, struct error *err);

/*
 * While `frozen`, every change to the session's draft fails with EBUSY. Freezing fails with -EBUSY
 * if a file of the draft is open for writing. Thawing, or this client's end, opens the draft's
 * folders afresh and drops the session's caches. For `apply` and `discard`.
 */
must_check int daemon_freeze(struct daemon_client *client, uint64_t session, bool frozen,
                             struct error *err);
/*
 * While it is frozen: the files with these inode numbers are open in its cached view, and are to
 * stay readable there whatever becomes of their names.
 */
must_check int daemon_hold_open_files(struct daemon_client *client, uint64_t session,
                                      const uint64_t *inodes, size_t count, struct error *err);

/*
 * Thaws, and drops the caches of only these paths, unless a pin has changed too. `changed` has
 * records as in ipc/draft_changes.h, with a layer's name in front of each path.
 */
must_check int daemon_thaw_changed(struct daemon_client *client, uint64_t session,
                                   const struct buffer *changed, struct error *err);

/* `records` has only open files unless `is_known`. A negative result ends the call. */
typedef int daemon_changes_fn(void *context, const struct change_cursor *cursor,
                              const char *records, size_t length, bool is_known);
/* What has changed in each layer that the daemon has open, from the query's cursor to a new one. */
must_check int daemon_read_changes(struct daemon_client *client, const struct changes_query *query,
                                   daemon_changes_fn *each, void *context, struct error *err);
/* A checkpoint has all up to the query's cursors. The session's disk use grows by `growth`. */
must_check int daemon_forget_changes(struct daemon_client *client,
                                     const struct changes_query *query, int64_t growth,
                                     struct error *err);
must_check int daemon_draft_activity(struct daemon_client *client, uint64_t session,
                                     struct draft_activity *activity, struct error *err);

enum daemon_hold {
    DAEMON_HOLD_OPEN,
    /* These have no `opener`: the file was in passthrough, and only /proc knows who maps it. */
    DAEMON_HOLD_ANY_MAPPING,
    DAEMON_HOLD_SHARED_MAPPING, /* it may still be read */
};

/* A file that stays open with more access than the policy now gives, out of the daemon's reach. */
struct daemon_holder {
    uint64_t session;
    uint64_t connection;
    bool sandboxed;
    enum daemon_hold hold;
    pid_t opener; /* the thread that opened it; its children may hold it too */
    uint64_t ino; /* as the mount shows it */
    uint64_t host_ino;
    const char *path; /* lasts only for the callback */
};

/*
 * Applies LAYOUT_POLICY_SNAPSHOT to every session, caches and open files included; on failure
 * nothing changes. A session whose profile is gone is refused everything.
 */
must_check int daemon_reload(struct daemon_client *client,
                             void (*each)(void *context, const struct daemon_holder *holder),
                             void *context, struct error *err);

struct daemon_connection_status {
    uint64_t connection;
    uint64_t session;
    enum daemon_view view;
    uint64_t nodes; /* inodes that the kernel has cached */
    uint64_t open_files;
    uint64_t requests;
    bool passthrough;
};

struct daemon_status {
    pid_t pid;
    bool memory_in_use; /* a memory mount holds something */
    uint64_t watches;
    uint64_t unwatched;                           /* directories for which no watch could be had */
    uint64_t overflows;                           /* of the watch queue */
    struct daemon_connection_status *connections; /* the caller frees it */
    size_t connection_count;
};

must_check int daemon_status(struct daemon_client *client, struct daemon_status *status,
                             struct error *err);

/*
 * Opens the event stream (ipc/event_stream.h) and returns its socket. It replaces the last one:
 * what waited on that fails with EIO, and control files opened through it stay dead.
 */
must_check int daemon_open_events(struct daemon_client *client, struct error *err);
/* Returns once every audit record so far is queued on the stream, followed by the EVENT_MARK
 * `mark`. */
must_check int daemon_mark(struct daemon_client *client, uint64_t mark, struct error *err);
/*
 * Answers reads of the open control file `handle` from the stream socket `fd` whenever that has
 * data, and sends EVENT_READ only when it has none. The caller still has to close `fd`.
 */
must_check int daemon_feed(struct daemon_client *client, uint64_t handle, int fd,
                           struct error *err);
