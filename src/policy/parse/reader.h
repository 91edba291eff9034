/* Reads the values of a YAML file, by tables of keys. Each failure has its position. */
#pragma once

#include "policy/parse/document.h"
#include "policy/parse/loader.h"

struct yaml_reader {
    struct document document;
    struct error *err;
    const char *key;            /* the one whose value is being read */
    const struct yaml_key *row; /* of the table, for the `read` that it names */
    bool has_secrets;           /* an unknown key is quoted only if it resembles a known one */
    /* The rest is for a policy. Without it, only read_keys() and reader_find() may be used. */
    struct loader *loader;
    struct policy_data *data;
    unsigned scope, list; /* of the rules being read; a profile's have LIST_PROFILE */
    const char *origin;   /* the same; it must belong to the policy */
    size_t patterns;
};

/* Reads `value` into `field`. */
typedef int value_reader(struct yaml_reader *reader, const struct yaml *value, void *field);

struct yaml_key {
    const char *name;            /* NULL ends a table */
    value_reader *read;          /* NULL if the caller reads the value itself */
    size_t offset;               /* of its field */
    value_reader *read_item;     /* for a list: what `read` applies to each item */
    const struct yaml_key *keys; /* for read_mapping() */
    const char *words[3];        /* for a choice of two: what `read` passes to read_word() */
};

#define reader_fail(reader, at, ...)                                                               \
    document_error(&(reader)->document, at, (reader)->err, __VA_ARGS__)

/* Reads a mapping's values in the table's order, so that a later key can rely on an earlier one. */
must_check int read_keys(struct yaml_reader *reader, const struct yaml *map,
                         const struct yaml_key *keys, void *target);
/* Call it first, so that a newer file is told so, and not that its new keys are unknown. */
must_check int reader_check_version(struct yaml_reader *reader, const struct yaml *root);
/* The value of a key in any letter case, or NULL. */
const struct yaml *reader_find(const struct yaml *map, const char *name);
/* Each accepts a null as empty. read_items() also takes one text as a list of one. */
must_check int read_map(struct yaml_reader *reader, const struct yaml *value);
must_check int read_items(struct yaml_reader *reader, const struct yaml *const *value,
                          const struct yaml *const **items, size_t *count);
/* A list, each of whose items `read` turns into a string. */
must_check int read_strings(struct yaml_reader *reader, const struct yaml *value,
                            value_reader *read, struct policy_strings *out);
/* The index of the value in `words`, which ends with NULL. */
must_check int read_word(struct yaml_reader *reader, const struct yaml *value,
                         const char *const *words);
/*
 * Reads the name of an item in an array of structures that begin with their name.
 * For any other name it fails with the nearest one; `what` says what they are.
 */
must_check int read_reference(struct yaml_reader *reader, const struct yaml *value,
                              const char *what, const void *items, size_t count, size_t size,
                              void *field);
/* The text with a leading ~ replaced; it lasts as long as the loader. `quote` is for patterns. */
must_check int read_expanded(struct yaml_reader *reader, const struct yaml *value, bool quote,
                             const char **out);

value_reader read_mapping, read_string_list;       /* what row->keys fill; struct policy_strings */
value_reader read_bool;                            /* bool */
value_reader read_size, read_duration, read_count; /* uint64_t, above 0 */
/* const char *, which belongs to the policy */
value_reader read_text, read_name, read_variable, read_workspace_path, read_host_path;

value_reader read_rules;                   /* no field */
value_reader read_assignments;             /* struct policy_strings of NAME=VALUE, from a mapping */
value_reader read_shown;                   /* no field; it adds rules to LIST_SHOWN */
value_reader read_port_pair;               /* const char * */
value_reader read_socket;                  /* const char * */
value_reader read_quiet_hosts;             /* struct policy_strings */
value_reader read_network;                 /* struct policy_network */
extern const struct yaml_key env_keys[];   /* for struct policy_profile */
value_reader read_profiles;                /* struct policy */
extern const struct yaml_key limit_keys[]; /* for struct policy_limits */

/*
 * Resolves a host path that must exist. Unless `what` is NULL it becomes immovable, so that no
 * session can replace it by a symlink.
 */
must_check int reader_find_on_host(struct yaml_reader *reader, const struct yaml *at,
                                   const char *path, const char *what, struct resolution *resolved);

/* policy/compose/settings.c: adds the values in `map` to the policy's `settings`; drops a key's. */
void settings_record(struct yaml_reader *reader, const struct yaml *map);
void settings_forget(struct policy_data *data, const char *key);

/* Once `map` has been read into `network`: with `ask-net` it is a list, even if that is empty. */
must_check int reader_apply_ask_net(struct yaml_reader *reader, const struct yaml *map,
                                    struct policy_network *network);
