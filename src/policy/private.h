/* The parts of a policy that only src/policy uses. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "policy/arena.h"
#include "policy/match/automaton.h"

/* A host path that is protected wherever a source shows it. It and all above it are immovable. */
struct protection {
    const char *path;
    enum verdict_level level; /* of it and all below it; VERDICT_WRITE only makes it immovable */
    const char *what;         /* for explanations: "the policy file" */
    const char *prefix; /* if not NULL, `level` is only for the names in it that start like this */
    enum guard guard;   /* only at VERDICT_READ */
};

/* The `what` of each protection that the built-in policy or `protect: [git]` adds for git. */
#define PROTECTION_GIT "what makes the host's git run code"

/* Whatever its level. */
bool protection_covers(const struct protection *protection, const char *host_path);

/* One value of a policy file or config, for `check --effective`. Rules and mounts are not here. */
struct policy_setting {
    const char *key, *value;
    const char *file;
    unsigned line;
};

struct policy_data {
    struct policy public;
    atomic_uint references;
    struct arena arena;
    struct buffer rules;       /* of struct policy_rule */
    struct buffer protections; /* of struct protection */
    struct buffer settings;    /* of struct policy_setting; a snapshot has none */
    const char *given;         /* the file or directory that was asked for, made absolute */
    const char *state_root;

    pthread_mutex_t lock;                   /* for what follows */
    struct automaton *automaton;            /* compiled on first use */
    struct buffer stamps;                   /* policy/parse/loader.h */
    struct cached_index_entry *index_cache; /* one for each placeholder, or NULL */
};

static inline struct policy_data *policy_data(const struct policy *policy)
{
    return (struct policy_data *)policy;
}

static inline const struct policy_rule *policy_rules(const struct policy_data *data, size_t *count)
{
    *count = data->rules.length / sizeof(struct policy_rule);
    return (const void *)data->rules.data;
}

static inline const struct protection *policy_protections(const struct policy_data *data,
                                                          size_t *count)
{
    *count = data->protections.length / sizeof(struct protection);
    return (const void *)data->protections.data;
}

/* Makes `strings` a new array, with the same texts and those of `more`. */
void policy_strings_append(struct arena *arena, struct policy_strings *strings,
                           struct policy_strings more);

/* An empty policy with its defaults set, or NULL. */
struct policy_data *policy_data_new(void);
/* Whether an allocation failed while it was filled. */
bool policy_data_failed(const struct policy_data *data);
/* Gives it the one profile of a policy that names none. */
void policy_add_default_profile(struct policy_data *data);
/* A list that no rule is in yet. The limits on presets and projects keep it below LIST_MAX. */
unsigned policy_new_list(const struct policy_data *data);
/* What is wrong with a pattern that the owner has given for `list`; or NULL. */
const char *rule_problem(const char *pattern, unsigned list);
/* Adds `rule` with a copy of such a pattern. */
void policy_add_rule(struct policy_data *data, struct policy_rule rule, const char *pattern);
void policy_sort_mounts(struct policy_mount *mounts, size_t count);
/* NULL when out of memory. */
const struct automaton *policy_automaton(struct policy_data *data);

/* Fills in what the text says, and looks at the host for nothing but user names and sources. */
struct loader;
must_check int policy_parse(struct loader *loader, const char *name, const char *text,
                            size_t length, struct error *err);
/* The snapshot without the stamps: equal for two policies that mean the same. */
void policy_encode(const struct policy_data *data, struct buffer *out);

/*
 * Only its rules, protections and placeholders: see policy/compose/overlay.h. Restoring adds the
 * first two to those of `data`, and replaces its placeholders.
 */
void policy_encode_overlay(const struct policy_data *data, struct buffer *out);
must_check int policy_restore_overlay(struct policy_data *data, const void *bytes, size_t length,
                                      struct error *err);

/* $HOME, else the user's entry; NULL if neither is an absolute path. */
const char *policy_home(void);
/* Where `mount` shows the host path, as a workspace path that the caller frees; else NULL. */
char *mount_shows(const struct policy_mount *mount, const char *host_path);
