/* The runner's YAML file. No message quotes its token or its URL. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct runner_config {
    char *url, *id;
    char *token, *join_token_file; /* one of them is NULL */
    char *ca, *policy;             /* NULL if not given; relative paths are the file's */
    json_t *profiles, *artifact_roots, *disable; /* arrays of strings */
    bool apply;
    uint64_t drain_ms;
};

/* Why the config keeps this feature off, or NULL. */
const char *runner_config_why_off(const struct runner_config *config, const char *feature);

/*
 * Refuses a file that all can write, or that holds a token and that others can read. Call
 * runner_config_clear() on failure, too.
 */
must_check int runner_config_load(struct runner_config *config, const char *file,
                                  struct error *err);
void runner_config_clear(struct runner_config *config);

/* The text of a file with these settings, which the caller frees; NULL if one is not UTF-8. */
char *runner_config_format(const struct runner_config *config);
