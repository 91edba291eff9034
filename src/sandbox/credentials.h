/*
 * The credentials of one command.
 *
 * To give a run of the CLI one that no policy has, call launch_spec_add_credential() between
 * run_settings_apply() and foreground_run(). Of the credential, set `name`, `env` and `via`, and
 * `from_env` or `file` if the value came from there: these are then kept out of the sandbox.
 * foreground_run() hands all of the spec's credentials to the sidecar, for the execs that the
 * command asks for. The sidecar has the values only in memory, until the run ends.
 */
#pragma once

#include "sandbox/plan.h"

enum {
    CREDENTIAL_FIELDS = 8, /* the strings that each takes in a list; the last is its value */
    CREDENTIAL_VIA_MAX = 16,
};

/* It points into its list. */
struct launch_credential {
    struct policy_credential credential;
    const char *value; /* NULL if the command does not get it, and must not inherit it either */
};

static inline size_t launch_credential_count(const struct launch_list *list)
{
    return list->count / CREDENTIAL_FIELDS;
}
struct launch_credential launch_credential_at(const struct launch_list *list, size_t index);
/* Whether a later one with a value has its name or a variable of it, and so takes its place. */
bool launch_credential_is_replaced(const struct launch_list *list, size_t index);
/* Finds the key of `via` in a value: moves past the blanks before it, and returns its length. */
size_t launch_credential_trim(const char **value);

/*
 * Copies both. Without `via`, the value goes into the command's environment. With it, this fails
 * for a bad url or header, and for a value that cannot be in a header.
 */
must_check int launch_spec_add_credential(struct launch_spec *spec,
                                          const struct policy_credential *credential,
                                          const char *value, struct error *err);
/* For one that the command does not get: hides its file, and with `via` its variables. */
void launch_spec_withhold_credential(struct launch_spec *spec,
                                     const struct policy_credential *credential);
/* Reads and adds all that a run gets: its profile's, and those of the presets of --with. */
must_check int launch_spec_read_credentials(struct launch_spec *spec, const struct plan *plan,
                                            struct error *err);

/* A list as JSON that is exact for any bytes, and back. Only without values may it be stored. */
json_t *launch_credentials_encode(const struct launch_list *list, bool with_values);
must_check int launch_credentials_decode(struct launch_list *list, const json_t *json);
