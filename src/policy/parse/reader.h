/* Reads the values of a policy file, by tables of keys. Each failure has its position. */
#pragma once

#include "policy/parse/document.h"
#include "policy/parse/survey.h"

struct reader {
    struct survey *survey;
    struct policy_data *data;
    struct document document;
    struct error *err;
    const char *key; /* the one whose value is being read */
    unsigned scope;  /* of the rules being read */
    size_t patterns;
};

/* Reads `value` into `field`. */
typedef int value_reader(struct reader *reader, const struct node *value, void *field);

struct key {
    const char *name; /* NULL ends a table */
    value_reader *read;
    size_t offset; /* of its field */
};

#define reader_fail(reader, at, ...)                                                               \
    document_error(&(reader)->document, at, (reader)->err, __VA_ARGS__)

/* Reads a mapping's values in the table's order, so that a later key can rely on an earlier one. */
must_check int read_keys(struct reader *reader, const struct node *map, const struct key *keys,
                         void *target);
/* The value of a key in any letter case, or NULL. */
const struct node *reader_find(const struct node *map, const char *name);
/* Each accepts a null as empty. read_items() also takes one text as a list of one. */
must_check int read_map(struct reader *reader, const struct node *value);
must_check int read_items(struct reader *reader, const struct node *const *value,
                          const struct node *const **items, size_t *count);
/* A list, each of whose items `read` turns into a string. */
must_check int read_strings(struct reader *reader, const struct node *value, value_reader *read,
                            struct policy_strings *out);
/* The index of the value in `words`, which ends with NULL. */
must_check int read_word(struct reader *reader, const struct node *value, const char *const *words);
/*
 * The index of the item that `value` names, in an array of structures that begin with their name.
 * Otherwise it fails with the nearest one; `what` says what they are.
 */
must_check int read_reference(struct reader *reader, const struct node *value, const char *what,
                              const void *items, size_t count, size_t size);
/* The text with a leading ~ replaced; it lasts as long as the survey. `quote` is for patterns. */
must_check int read_expanded(struct reader *reader, const struct node *value, bool quote,
                             const char **out);

value_reader read_bool, read_access;               /* bool; enum access */
value_reader read_size, read_duration, read_count; /* uint64_t, above 0 */
/* const char *, which belongs to the policy */
value_reader read_text, read_name, read_variable, read_workspace_path, read_host_path;

value_reader read_rules;    /* no field */
value_reader read_profiles; /* struct policy */
