/* What the files of `sbxfs agent` share. See sbxfs-agents(7). */
#pragma once

#include "base/command.h"
#include "ipc/client.h"
#include "policy/preset.h"
#include "policy/preset/agent.h"
#include "sandbox/plan.h"

/* One of the preset's keys, as it was found. */
struct found_key {
    const struct agent_key *key;
    const struct agent_source *source; /* NULL if it is a credential of the policy or config */
    const char *value, *url;
};

struct agent {
    const struct arguments *args;
    struct preset *preset;
    const struct agent_preset *how; /* preset->agent */
    const char *program;            /* its path on the host */
    const struct workspace *workspace;
    struct loader loader; /* has the policy; all strings here last as long as it does */
    const struct policy_profile *profile;
    bool is_direct;

    const char *session;
    bool is_new, is_resumed; /* the second says that the session has the agent's history */
    struct policy_strings presets;
    struct policy_strings secrets; /* every key that was found, also those that are not used */
    struct found_key *keys;
    size_t key_count;
    const char *login; /* the host's file, if the session uses it */
    json_t *lent;      /* under `login-fields`: what the session got of that file */

    int home;       /* the session's, once its run has begun; else -1 */
    uid_t uid;      /* of what is made there; -1 for the caller */
    gid_t gid;      /* the same */
    bool has_begun; /* the sandbox was ready */
    int64_t began_ms;
};

/* Reports a line about the set-up, unless -q was given. */
void agent_say(const struct agent *self, const char *format, ...) printf_like(2, 3);

/* host.c: the owner's files. A `path` is as a preset spells it. */

/* Where the agent has it on the host; and in the session, relative to the home. */
const char *agent_host_path(struct agent *self, const char *path);
const char *agent_session_path(struct agent *self, const char *path);
/* Gives the sandbox the variables that lead the agent to its session's paths. */
void agent_pass_moves(struct agent *self, struct launch_spec *spec);
/*
 * The real path of a host path, and in *type the S_IFMT bits of what is there, or 0. NULL if it
 * leads through a place that a session can write, so that a job may have chosen its content.
 */
const char *agent_trust(struct agent *self, const char *host_path, mode_t *type);
/* Sets `program`. If that is in one of the preset's `places`, the PATH gains the directory. */
must_check int agent_find_program(struct agent *self, struct error *err);
/* Sets `presets`: the agent's own, its runtime, the project's toolchains, and more rules. */
must_check int agent_choose_presets(struct agent *self, struct error *err);

/* keys.c */

/* Sets `keys` and `secrets`. */
must_check int agent_find_keys(struct agent *self, struct error *err);
must_check int agent_give_keys(struct agent *self, const struct plan *plan,
                               struct launch_spec *spec, struct error *err);
bool agent_uses_key(const struct agent *self, const struct agent_key *key);
/* Whether the data has one of `secrets` in it. */
bool agent_holds_key(const struct agent *self, const char *data, size_t length);

/* home.c: the session's home, whose content a job has chosen. No call follows a symlink there. */

/* Whether a name matches the pattern `path`, and is not an empty file. */
bool agent_home_has(int home, const char *path);
/* Whether the session has any of the preset's `history`. */
bool agent_has_history(struct agent *self, int home);
/* Makes the directories on the way. Without `replace`, an existing name is -EEXIST. */
must_check int agent_home_write(struct agent *self, const char *path, const struct buffer *content,
                                mode_t mode, bool replace);
/* A missing file is an empty object. NULL for anything but a regular file with a JSON object. */
json_t *agent_home_read_json(struct agent *self, const char *path);
must_check int agent_home_write_json(struct agent *self, const char *path, const json_t *json);

/* copy.c: gives the session the settings that it lacks. `project` is a path in the sandbox. */
must_check int agent_copy_settings(struct agent *self, const char *project, struct error *err);

/* login.c */

/* Sets `login`. */
void agent_find_login(struct agent *self);
/* Whether `login` is to be a --write path. */
bool agent_shares_login(const struct agent *self);
must_check int agent_lend_login(struct agent *self, struct error *err);
/* Takes refreshed tokens back. Returns whether the session has a login of its own. */
bool agent_return_login(struct agent *self);

/* ending.c */

/* The session's item of session.list, which the caller releases. JSON's null if there is none. */
json_t *agent_describe_session(struct client *client, const char *session, struct error *err);
/* Says what changed and offers the review, or closes a session in which nothing happened. */
void agent_end(struct agent *self);
