/* A sandbox while sbxfs-sandbox works out what bubblewrap is to build. */
#pragma once

#include "policy/preset/resolve.h"
#include "sandbox/launch.h"
#include "sandbox/protocol.h"
#include "sandbox/spec.h"
#include "sandbox/supervisor/mount_points.h"

#define RUNTIME_DIR ".runtime" /* XDG_RUNTIME_DIR, in the temporary directory */

enum {
    SANDBOX_PASSED_MAX = 96
};

/* A failed allocation sets spec.failed, which is checked once, before the start. */
struct sandbox {
    struct launch_spec spec;
    struct launch_list options; /* bubblewrap's */
    struct launch_list env;     /* the command's NAME=VALUE list */
    int passed[SANDBOX_PASSED_MAX];
    size_t passed_count;
    struct launch_list staged; /* see sandbox_reach() */
    struct preset_items presets;

    bool terminal_on_demand, private_input, for_owner, held; /* the flags in sandbox/protocol.h */

    bool as_root;  /* the command is to run as root, and so without a user namespace */
    bool switches; /* root is to become another user */
    char *user;
    char *home, *tmp;                 /* their paths in the sandbox */
    struct mount_points *home_points; /* or NULL */
    struct git_notes git_notes;
    struct launch_list socket_sources, socket_paths; /* on the host, and in the sandbox */
    bool has_ssh_agent;
    bool has_save_dirs;
    char *etc_copy; /* from etc_copy_get(), or NULL */
};

/* Adds bubblewrap options. A NULL among them counts as a failed allocation. */
#define sandbox_add(box, ...)                                                                      \
    sandbox_add_words(box, (const char *[]){__VA_ARGS__},                                          \
                      sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))
void sandbox_add_words(struct sandbox *box, const char *const *words, size_t count);

struct fd_number {
    char text[12];
};
/* Takes over `fd`, which bubblewrap then inherits. A negative one counts as a failure. */
struct fd_number sandbox_pass(struct sandbox *box, int fd);
/* The same for a new file with this content. */
struct fd_number sandbox_pass_data(struct sandbox *box, const struct buffer *data);

/* A path by which bubblewrap reaches the host's `path`, also once it has become another user. */
char *sandbox_reach(struct sandbox *box, const char *path);
#define STAGING_DIR "/dev/shm"

/* Whether the real path `path` is, or lies in, something that the sandbox must not see. */
bool sandbox_masks(const struct sandbox *box, const char *path);

/* presets.c: fills `presets`, and adds their hidden files and hosts to the spec. */
must_check int sandbox_use_presets(struct sandbox *box, struct error *err);
/* Adds a line to `notes`, which is a member of struct git_notes, unless that has it. */
void sandbox_add_note(char *notes, size_t size, const char *format, ...) printf_like(3, 4);
/* The owner is told after the command. */
#define sandbox_note(box, ...)                                                                     \
    sandbox_add_note((box)->git_notes.always, sizeof(box)->git_notes.always, __VA_ARGS__)

/* sockets.c: checks the spec's sockets and the SSH agent's, before anything else is worked out. */
must_check int sandbox_find_sockets(struct sandbox *box, struct error *err);
/* authorities.c: adds the caller's certificate authorities, once `env` is filled. */
void sandbox_add_authorities(struct sandbox *box);
/* mounts.c: chooses `home` and `tmp`; adds all of the file tree but the files of /etc. */
void sandbox_choose_private_paths(struct sandbox *box);
must_check int sandbox_add_mounts(struct sandbox *box, struct error *err);
/* etc.c: adds the files of /etc; adds its directories to the spec's `system` and `masked`. */
void sandbox_add_etc_files(struct sandbox *box);
void sandbox_find_etc_dirs(struct sandbox *box);
/* After all other mounts: adds the packages' settings wherever /etc has nothing else. */
void sandbox_add_etc_defaults(struct sandbox *box);
/* git_config.c: adds git's settings, once `env` is filled, and writes `git_notes`. */
void sandbox_add_git_config(struct sandbox *box);
/* environment.c: fills `env`. */
void sandbox_environment(struct sandbox *box, const char *cwd);
const char *sandbox_getenv(const struct sandbox *box, const char *name);
void sandbox_setenv(struct sandbox *box, const char *entry); /* NAME=VALUE */
/* filter.c: writes the seccomp program. */
must_check int sandbox_write_filter(int fd, struct error *err);
/* advice.c: why the command did not start, and what to do. Returns the exit code. */
int sandbox_explain_exec(const struct sandbox *box, const struct init_report *report, char *message,
                         size_t size);
