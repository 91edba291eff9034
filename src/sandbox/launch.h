/*
 * The launcher: the one way in which a session's command starts.
 *
 * No call blocks or touches a session's mount, and any thread may start a launch; one launch
 * belongs to one thread at a time. The work is done by a child, `sbxfs-sandbox`, which outlives
 * every process of the sandbox and is an ancestor of each. It enforces the timeout, and kills the
 * sandbox when the daemon dies or (without `keep_children`) the calling process does.
 */
#pragma once

#include "sandbox/spec.h"

struct launch;

/*
 * For a standard stream, in place of a descriptor of the caller's. Of those, an output pipe or a
 * connected Unix socket is handed to the command, and anything else reaches it through a pipe.
 */
enum {
    LAUNCH_NULL = -1,
    LAUNCH_PIPE = -2,
    LAUNCH_TERMINAL = -3, /* a private pseudo-terminal, the same for every stream that asks */
    LAUNCH_STDOUT = -4,   /* for stderr: whatever stdout is */
};

struct termios;

struct launch_io {
    int streams[3];
    bool terminal; /* a controlling terminal, even if no stream is LAUNCH_TERMINAL */
    unsigned short columns, rows;
    const struct termios *modes; /* NULL for the usual ones */
    /* The command starts in the terminal's background, until LAUNCH_WANTS_TERMINAL. */
    bool terminal_on_demand;
    /* No session reads the messages, so they may tell what the host has outside the sandbox. */
    bool for_owner;
    /* The sandbox is built, but nothing runs in it before launch_release(). */
    bool held;
    int network; /* from launch_make_network(), if the spec `shares_network`; it stays the caller's
                  */
};

/*
 * A network namespace that has only a loopback, as a descriptor. Unlike the other calls, this one
 * waits for a process.
 */
must_check int launch_make_network(struct error *err);

/* The spec is not needed afterwards. Most failures come later, as the outcome LAUNCH_FAILED. */
struct launch *launch_start(const struct launch_spec *spec, const struct launch_io *io,
                            struct error *err);

/* For a launch that is held, before any signal is sent to it. */
void launch_release(struct launch *launch);

/*
 * These hand over the caller's end of a LAUNCH_PIPE stream, or the terminal's master; else -1.
 * They are non-blocking and close-on-exec. Reading the master gives EIO at its end.
 */
int launch_take_pipe(struct launch *launch, int stream);
int launch_take_terminal(struct launch *launch);

enum launch_event_type {
    LAUNCH_CONNECTED,      /* the proxy admitted `authority`, a HOST:PORT; once for each */
    LAUNCH_REFUSED,        /* the proxy refused `authority` for the reason `message` */
    LAUNCH_REQUESTED,      /* sbxfs-via got a request for the path `message`; `hint` has the rest */
    LAUNCH_STOPPED,        /* the command was stopped by `signal` */
    LAUNCH_WANTS_TERMINAL, /* it used the terminal, and is now in its foreground */
    LAUNCH_STARTED,        /* with `reports_start`: only the execve(2) of the command is left */
    /*
     * Always the last. Without `keep_children`, every process and the temporary directory are gone
     * by now; output may still wait in the pipes or the terminal.
     */
    LAUNCH_ENDED,
};

enum launch_outcome {
    LAUNCH_EXITED,
    LAUNCH_SIGNALED,
    LAUNCH_TIMED_OUT,
    LAUNCH_KILLED,      /* by launch_kill() */
    LAUNCH_NOT_STARTED, /* no such program (127), or not executable (126): see `message` */
    LAUNCH_FAILED,      /* the sandbox could not be built, or lost its daemon: see `message` */
};

/* Which of the owner's git settings could not apply, as escaped lines that end in a newline. */
struct git_notes {
    char always[1024];
    char on_commit[1024]; /* these matter only if git stores something */
};

struct launch_event {
    enum launch_event_type type;
    enum launch_outcome outcome;
    int exit_code; /* as a shell gives it: 128 + signal, 124 on timeout, 125 for LAUNCH_FAILED */
    int signal;
    bool children_remain; /* `keep_children` has left some running */
    bool bad_cwd;         /* LAUNCH_FAILED because `cwd` cannot be entered */
    unsigned symptoms;    /* LAUNCH_ENDED: those of sandbox/symptom.h that the supervisor saw */
    char authority[320];
    char hint[512]; /* LAUNCH_REFUSED: how to admit it */
    /* Raw, not yet escaped. With any outcome it may name a limit that was hit, or lost output. */
    char message[2048];
    struct git_notes git;
};

/* Whether the command of a LAUNCH_ENDED started, and then did not succeed. */
static inline bool launch_command_failed(const struct launch_event *ending)
{
    return ending->exit_code != 0 && ending->outcome <= LAUNCH_TIMED_OUT;
}

/* Becomes readable when launch_next() has something. It stays the launch's. */
int launch_fd(const struct launch *launch);
/* Whether there was an event. Call it until there is none; after LAUNCH_ENDED, stop watching. */
bool launch_next(struct launch *launch, struct launch_event *event);
/* Every process of the sandbox descends from it. SIGTERM to it is like launch_kill(). */
pid_t launch_pid(const struct launch *launch);

/* To the command alone, or to its process group. */
void launch_signal(struct launch *launch, int signal, bool group);
/* Kills every process of the sandbox. LAUNCH_ENDED follows. */
void launch_kill(struct launch *launch);
/* Before LAUNCH_ENDED, this is as if the caller had died. Accepts NULL. */
void launch_free(struct launch *launch);
/* The same for a process that launches only once: the supervisor stays a zombie until that ends. */
void launch_abandon(struct launch *launch);
