/* What a policy holds besides its public face. For this module and its commands only. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "policy/arena.h"
#include "policy/match/automaton.h"

/* A host path that is protected wherever a source shows it. It and all above it are pinned. */
struct guard {
    const char *path;
    enum verdict_level level; /* of it and all below it; VERDICT_WRITE only pins it */
    const char *what;         /* for explanations: "the policy file" */
    const char *prefix; /* if not NULL, `level` is only for the names in it that start like this */
};

struct policy_data {
    struct policy public;
    atomic_uint references;
    struct arena arena;
    struct buffer rules;  /* of struct rule */
    struct buffer guards; /* of struct guard */
    const char *given;    /* the file or directory that was asked for, made absolute */
    const char *state_root;

    pthread_mutex_t lock;        /* for what follows */
    struct automaton *automaton; /* compiled on first use */
    struct buffer stamps;        /* policy/parse/survey.h */
    struct indexed *indexed; /* policy/builtin/placeholder.c: one for each placeholder, or NULL */
};

static inline struct policy_data *policy_data(const struct policy *policy)
{
    return (struct policy_data *)policy;
}

static inline const struct rule *policy_rules(const struct policy_data *data, size_t *count)
{
    *count = data->rules.length / sizeof(struct rule);
    return (const void *)data->rules.data;
}

static inline const struct guard *policy_guards(const struct policy_data *data, size_t *count)
{
    *count = data->guards.length / sizeof(struct guard);
    return (const void *)data->guards.data;
}

/* An empty policy with the defaults in place, or NULL. */
struct policy_data *policy_data_new(void);
/* Whether an allocation failed while it was filled. */
bool policy_data_failed(const struct policy_data *data);
/* Gives it the one profile of a policy that names none. */
void policy_add_default_profile(struct policy_data *data);
void policy_sort_mounts(struct policy_mount *mounts, size_t count);
/* NULL when out of memory. */
const struct automaton *policy_automaton(struct policy_data *data);

/* Fills in what the text says, and looks at the host for nothing but user names and sources. */
struct survey;
must_check int policy_parse(struct survey *survey, const char *name, const char *text,
                            size_t length, struct error *err);
/* The snapshot without the stamps: equal for two policies that mean the same. */
void policy_encode(const struct policy_data *data, struct buffer *out);

/* The key under `rules` for a level: "hide". */
const char *rule_level_name(enum verdict_level level);
/* $HOME, else the user's entry; NULL if neither is an absolute path. */
const char *policy_home(void);
/* Where `mount` shows the host path, as a workspace path that the caller frees; else NULL. */
char *mount_shows(const struct policy_mount *mount, const char *host_path);
