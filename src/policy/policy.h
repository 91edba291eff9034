/* A policy as it was loaded: immutable, counted, and safe to share between threads. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    POLICY_MOUNT_MAX = 256,
    POLICY_PATTERN_MAX = 10000,
    POLICY_PRESET_MAX = 32,
    POLICY_ALLOW_MAX = 10000, /* entries of one allowlist */
};

enum access {
    ACCESS_NONE,
    ACCESS_READ,
    ACCESS_WRITE,
};

enum mount_type {
    MOUNT_DIR,
    MOUNT_MEMORY,
    MOUNT_PRIVATE,
};

struct policy_mount {
    const char *path; /* in the workspace; normalized, never "/" */
    enum mount_type type;
    const char *source; /* MOUNT_DIR: the real path of a host directory or regular file */
    bool source_is_file;
    enum access access;
    uint64_t size; /* bytes; 0 for no limit */
    bool draft;    /* a draft covers it */
    bool checked;  /* io: checked */
    bool cached;   /* io: cached; see policy/io.h */
    bool direct;   /* io: direct, and not merely by default */
    bool uncached; /* cache: none */
    bool builtin;  /* the built-in policy chose it, so no rule can hide it as a whole */
    bool protects_secrets, protects_git;
    unsigned line;
};

struct policy_allow {
    const char *path;   /* in the workspace; normalized */
    enum access access; /* ACCESS_NONE is `list`: the directory is a passage and no more */
    unsigned line;      /* 0 if it is not from the policy */
};

struct policy_strings {
    const char *const *items;
    size_t count;
};

bool policy_strings_have(struct policy_strings strings, const char *text);

/* How a credential is used without entering the sandbox. All three are set, or none. */
struct policy_via {
    const char *url;
    const char *header; /* NAME: TEXT, with {} for the value */
    const char *url_env;
};

struct policy_credential {
    const char *name;
    const char *file;     /* absolute; NULL with `from_env` */
    const char *from_env; /* or NULL */
    const char *env;
    struct policy_via via;
};

enum network_mode {
    NETWORK_NONE,
    NETWORK_HOST,
    NETWORK_LIST,
};

struct policy_network {
    enum network_mode mode;
    struct policy_strings hosts; /* NETWORK_LIST: HOST[:PORT] entries */
    bool asks;                   /* NETWORK_LIST: any other host becomes a question */
    struct policy_strings quiet; /* entries for hosts that are refused without a word */
    /* Only in the list of a run (ipc/host_list.h): each "NAME[:PORT] at ADDRESS" that is approved.
     */
    struct policy_strings addresses;
};

/* 0 means that the profile sets none. */
struct policy_limits {
    uint64_t timeout_ms;
    uint64_t memory;
    uint64_t processes;
    uint64_t disk;
    uint64_t output;    /* default cap on each output of an exec */
    uint64_t file_size; /* of one file in an inbox or outbox */
    uint64_t run_files; /* files in a run's inbox, and in its outbox */
    uint64_t run_size;  /* bytes in a run's inbox, and in its outbox */
    uint64_t audit;     /* bytes of audit log and journal */
};

struct policy_profile {
    const char *name;
    bool allows_all; /* it has no `allow` key */
    const struct policy_allow *allow;
    size_t allow_count;
    bool exec;
    bool draft, pin;  /* as if each command had that flag; `pin` implies `draft` */
    const char *user; /* NULL for the owner */
    uid_t uid;
    gid_t gid;
    struct policy_strings env_pass;
    struct policy_strings env_set; /* NAME=VALUE */
    struct policy_network network;
    struct policy_strings publish; /* [HOSTPORT:]PORT */
    struct policy_strings sockets; /* absolute and normalized */
    bool ssh_agent;
    struct policy_strings credentials;
    struct policy_limits limits;
    unsigned line;
};

struct policy_boxes {
    uint64_t max;
    uint64_t idle_ms;
    struct policy_strings profiles; /* all of the policy's, unless it names some */
    bool shared_only;
};

/* A hidden path that git's index names. All three paths are workspace paths. */
struct policy_placeholder {
    const char *path;
    bool is_dir; /* it leads to other placeholders */
    const char *worktree, *git_dir;
    size_t hash_size;
};

/* The name of a remote in one of git's files that no session can change. */
struct policy_git_remote {
    const char *git_dir; /* on the host; NULL for every repository */
    const char *name;
    bool is_defined; /* it certainly has an address */
};

struct policy {
    bool builtin;
    const char *origin; /* the real path of the file, or of the built-in policy's directory */
    const struct policy_mount *mounts; /* sorted by path: a mount comes before those in it */
    size_t mount_count;
    const struct policy_profile *profiles; /* at least one: "default" may be implicit */
    size_t profile_count;
    const struct policy_credential *credentials;
    size_t credential_count;
    struct policy_strings system;
    struct policy_boxes boxes;
    bool audit_reads;
    struct policy_strings presets; /* their names; their rules are among the policy's */
    /* The config's `read` and `write`, which `sbxfs run` adds to the paths of its flags. */
    const struct policy_mount *extras;
    size_t extra_count;
    const char *config; /* where the owner's config was looked for; or NULL */
    /* Sorted by path; see policy/builtin/placeholder.h. */
    const struct policy_placeholder *placeholders;
    size_t placeholder_count;
    const struct policy_git_remote *git_remotes;
    size_t git_remote_count;
};

/*
 * Both read the host once, and protect `state_root` (the folder of all workspaces' state) inside
 * any source. A file's error is "FILE:LINE:COLUMN: message". NULL on failure.
 */
struct policy *policy_load(const char *file, const char *state_root, struct error *err);
/* `dir` is the directory to serve: the result of policy_builtin_root(), or a mount's source. */
struct policy *policy_builtin(const char *dir, const char *state_root, struct error *err);
/* The git worktree around `cwd`, else `cwd`; never "/" or the home directory. Caller frees. */
char *policy_builtin_root(const char *cwd, struct error *err);
/*
 * Whether loading it again would give the same policy. It costs a few stat() calls, and a
 * load if a file behind it has changed since the last call.
 */
bool policy_is_current(const struct policy *policy);

/*
 * An exact copy for another process, which then reads nothing from the host. The format has a
 * version, and a newer one is refused.
 */
must_check int policy_snapshot(const struct policy *policy, struct buffer *out);
struct policy *policy_restore(const void *data, size_t length, struct error *err);

struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy); /* accepts NULL */
static inline void cleanup_policy(struct policy **policy)
{
    policy_unref(*policy);
}
#define autopolicy AUTO(cleanup_policy)

const struct policy_profile *policy_find_profile(const struct policy *policy, const char *name);
/*
 * The profile `name`; if that is NULL, the one named like `session` (may be NULL), else "default".
 * Failing that, the error lists the profiles.
 */
const struct policy_profile *policy_choose_profile(const struct policy *policy, const char *name,
                                                   const char *session, struct error *err);
/* The deepest mount that covers a workspace path, or NULL. */
const struct policy_mount *policy_find_mount(const struct policy *policy, const char *path);
