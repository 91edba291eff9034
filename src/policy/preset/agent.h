/* The key `agent` of a preset: how `sbxfs agent` starts a coding agent. See sbxfs-agents(7). */
#pragma once

#include "policy/parse/reader.h"

/* Every path here starts with "~/". */

/* Where a value may be found: in a variable of the caller, or in a field of a file. */
struct agent_source {
    const char *variable;
    const char *file, *field;
    bool is_indirect; /* the field holds the name of a variable */
};

struct agent_sources {
    const struct agent_source *items;
    size_t count;
};

/* A field that the session's copy of a JSON file gets. */
struct agent_change {
    const char *file, *field;
    const char *json;
};

struct agent_changes {
    const struct agent_change *items;
    size_t count;
};

struct agent_key {
    const char *env, *url_env, *header;
    const char *url; /* if `url_from` finds none; may be NULL */
    struct agent_sources from, url_from, only_if, unless;
    struct agent_changes set;
};

struct agent_keys {
    const struct agent_key *items;
    size_t count;
};

/* A file or directory of which a session gets a copy. */
struct agent_setting {
    const char *path;
    struct policy_strings drop;
};

struct agent_settings {
    const struct agent_setting *items;
    size_t count;
};

/* While `variable` is set, the agent looks for `path` at `to`, which starts with that variable. */
struct agent_move {
    const char *path, *variable, *to;
};

struct agent_moves {
    const struct agent_move *items;
    size_t count;
};

struct agent_preset {
    const char *start; /* a shell script, or NULL */
    struct policy_strings places, with, resume, history;
    struct agent_keys keys;
    struct agent_settings settings;
    struct agent_changes set;
    struct agent_moves moves;
    const char *login; /* or NULL */
    struct policy_strings login_fields;
};

value_reader read_agent; /* const struct agent_preset *, which belongs to the policy */
