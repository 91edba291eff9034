/* A preset: a named YAML file that says what a toolchain needs, or adds rules. */
#pragma once

#include "policy/arena.h"
#include "policy/credential.h"
#include "policy/match/automaton.h"

#define PRESET_WILDCARDS "*?["

/* The items of a list as the file spells them, and the line of each. */
struct preset_list {
    const char *const *items;
    const unsigned *lines;
    size_t count;
};

/* A directory into which a tool was installed. All but `places` are relative to it. */
struct preset_installation {
    struct preset_list places; /* where to look, besides around the programs */
    struct preset_list markers;
    struct preset_list paths, hide;
};

/* Everything in it lasts until preset_free(). */
struct preset {
    const char *name;
    const char *file; /* absolute */
    const char *summary;
    bool is_shipped;                 /* and not the owner's own */
    const struct policy_rule *rules; /* in LIST_GLOBAL, with the lines of `file` */
    size_t rule_count;
    struct policy_strings hosts, quiet_hosts;
    /*
     * The absolute host paths that its `hide` names, with ~ and variables replaced from this
     * process's environment. They are normalized, and need not exist.
     */
    struct policy_strings hidden_files;
    struct credential_list credentials;
    bool only_restricts; /* it has nothing but rules */

    /* The keys of the file. policy/preset/resolve.h tells what they give on this machine. */
    struct preset_list programs, paths, hide, host_list, quiet_list, env_pass;
    struct preset_list env_set, env_proxy; /* NAME=VALUE */
    struct preset_installation installation;
    const struct agent_preset *agent; /* or NULL; see policy/preset/agent.h */
};

/* The absolute path of ~/.config/sbxfs, by XDG's rules; or NULL. The caller frees it. */
char *settings_dir(void);

/*
 * The owner's preset of that name, else the shipped one. An error in the file is
 * "FILE:LINE:COLUMN: message". For an unknown name it is ENOENT, and lists the known ones.
 */
struct preset *preset_load(const char *name, struct error *err);
/* Quicker, as it reads only `programs`. It can succeed where preset_load() fails. */
struct preset *preset_load_programs(const char *name, struct error *err);
void preset_free(struct preset *preset); /* accepts NULL */

/* Whether `name` matches one of its `programs`. */
bool preset_has_program(const struct preset *preset, const char *name);
/*
 * Splits a path of a preset into the directory that its leading /, ~ or $VARIABLE stands for, which
 * it returns, and the `rest`. NULL if the variable is not an absolute path.
 */
const char *preset_path_start(const char *path, const char **rest);

/* The names of all presets, sorted. They belong to `arena`, whose `failed` tells of a failure. */
struct policy_strings preset_names(struct arena *arena);

static inline void cleanup_preset(struct preset **preset)
{
    preset_free(*preset);
}
#define autopreset AUTO(cleanup_preset)
