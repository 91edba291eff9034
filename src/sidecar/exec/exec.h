/*
 * The exec operation. check.c validates a request, exec.c takes it from there to its reply,
 * io.c moves the command's bytes, and operations.c has the operations on a running one.
 * A background command has its reply when it has started, and then reports to background.h.
 */
#pragma once

#include "sandbox/credentials.h"
#include "sandbox/launch.h"
#include "sidecar/exec/background.h"
#include "sidecar/exec/loopback.h"
#include "sidecar/exec/mask.h"
#include "sidecar/exec/output.h"
#include "sidecar/exec/streams.h"
#include "sidecar/run/job.h"

enum {
    EXEC_IN_FLIGHT_MAX = 16, /* for each session */
    EXEC_ARGUMENTS_MAX = 1024,
    EXEC_ARGUMENT_BYTES_MAX = 128 << 10,
    EXEC_COMMAND_BYTES_MAX = 1 << 20,
    EXEC_TIMEOUT_SECONDS = 600,
    EXEC_OUTPUT_DEFAULT = 1 << 20,
    EXEC_OUTPUT_MAX = 16 << 20,
    EXEC_FRAME_MAX = 64 << 10,
    EXEC_DIMENSION_MAX = 65535,
};

enum exec_mode {
    EXEC_CAPTURED,
    EXEC_EVENTS, /* streamed as events of the request */
    EXEC_FILES,  /* streamed through the control directory */
};

/* One of the command's standard streams, at our end. */
struct exec_endpoint {
    struct exec *exec;
    int fd;
    struct event *event;
    uint64_t cap, total; /* outputs; no cap is UINT64_MAX */
    struct mask mask;
    struct output_tail tail;   /* outputs */
    struct output_window rest; /* with `truncates`: what follows the first half of the cap */
};

/* It points into the exec's policy or its run. */
struct exec_secret {
    struct policy_credential credential;
    const char *known; /* its value, unless that has to be read */
    bool from_policy;
    char *value; /* from exec_secrets_read() */
};

/* The named credentials, and for a nested exec its run's that have `via`. */
struct exec_secrets {
    struct exec_secret *chosen;
    size_t count;
    struct launch_list masked; /* each spelling of the values that the command gets */
    struct error failure;
};

struct exec {
    struct request *request;       /* NULL once a background command has started */
    struct background *background; /* or NULL */
    json_t *credential_names;      /* the request's */
    struct session *session;
    struct run *run;              /* NULL until there is a job, unless the request named one */
    enum caller_kind caller_kind; /* these two outlast the caller */
    char client[CLIENT_LIMIT + 1];
    bool nested; /* asked for from inside its run */
    enum exec_mode mode;
    bool tty, truncates;
    unsigned short columns, rows;
    uint64_t timeout_ms;

    struct policy *policy; /* the one under which it was checked */
    struct exec_secrets secrets;
    char *tmp;
    int tmp_lock;
    bool shares_tmp; /* other commands of the run may use it, so the launcher leaves it */
    struct job *job;
    struct exec_loopback loopback;
    struct launch *launch;
    struct event *launch_event;
    struct launch_event ending;

    struct streams *streams;
    struct exec_endpoint endpoints[STREAM_COUNT];
    struct event *pause;       /* a terminal has been quiet for a moment */
    struct event *drain_timer; /* the processes are gone, and the last of their output is awaited */
    struct request *stdin_waiters; /* each exec.stdin whose reply waits for the command to read */
    char last_input;
    bool end_typed;

    struct error failure; /* if `number` is set, the reply is this error */
    const char *reason;   /* how it ended, for the history and the reply */
    int exit_code;
    struct exec *prev, *next;
};

extern struct exec *execs;

/* Fills in everything down to `policy`, and the caps. Fails without any effect. */
must_check int exec_check(struct exec *exec, struct error *err);
/* Checks what the profile decides once more, under the plan's newer policy. */
must_check int exec_check_again(struct exec *exec, const struct plan *plan, struct error *err);
/* Reads `columns` and `rows` from a request; what is absent stays as it is. */
must_check int exec_check_size(const struct request *request, unsigned short *columns,
                               unsigned short *rows, struct error *err);

/* Kills the command, or keeps it from starting. The first cause given becomes the reply. */
void exec_stop(struct exec *exec, const char *reason, const char *code, const char *format, ...)
    printf_like(4, 5);

/* Records the end, replies and frees the exec. */
void exec_complete(struct exec *exec);

must_check int exec_secrets_choose(struct exec *exec, const struct policy_profile *profile,
                                   struct error *err);
/* Reading may block, so this is for a worker. */
void exec_secrets_read(struct exec_secrets *secrets);
must_check int exec_secrets_check_again(const struct exec *exec, const struct plan *plan,
                                        struct error *err);
must_check int exec_secrets_give(const struct exec *exec, struct launch_spec *spec,
                                 struct error *err);
void exec_secrets_free(struct exec_secrets *secrets);

must_check int exec_io_prepare(struct exec *exec, struct error *err);
must_check int exec_io_start(struct exec *exec);
/* Watches the streams that can move now. It calls nobody back. */
void exec_io_pump(struct exec *exec);
/* Once the processes are gone: takes what they left, and then calls exec_complete(). */
void exec_io_finish(struct exec *exec);
/* Adds the captured output to a result. */
void exec_add_captured(struct exec *exec, json_t *result);
void exec_io_free(struct exec *exec);
/* Answers every exec.stdin that waits. */
void exec_answer_stdin_waiters(struct exec *exec);

/*
 * An exec with a key starts a moment after it arrives. If `request` names one by its id, it is
 * executed again after that, and this returns true.
 */
bool exec_wait_for_start(struct request *request);
/* Fails with profile_forbidden for a client that has lost the session's profile. */
must_check int exec_check_granted(const struct caller *caller, const struct session *session,
                                  struct error *err);
/* The handler of exec.stdin, exec.resize and exec.abort. */
int exec_handle_running(struct request *request, struct error *err);
