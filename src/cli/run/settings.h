/* What the flags of `sbxfs run` ask for. */
#pragma once

#include "base/command.h"
#include "sandbox/caller/client_run.h"

/* Starts as `= {0}`. */
struct run_settings {
    struct client_run_options options; /* all but `grant.tmp`; it points into the rest */
    struct arguments args;             /* the default flags, and then the command line's */
    struct launch_spec own; /* holds only argv, env, hosts, extras, presets and timeout_ms */
    struct launch_list allow, sources, hide, show;
    struct daemon_extra *extras;
    size_t implied_count; /* set it first: so many of the given flags are not for --save */
};

/*
 * `defaults` are as in client_run_begin(), and become `options.defaults`. A usage error has the
 * code "invalid_request". If only the rules are at fault, `options` has all else, and else no
 * `argv`.
 */
must_check int run_settings_read(struct run_settings *settings, const struct arguments *given,
                                 json_t *defaults, const struct workspace *workspace,
                                 struct error *err);
/* Makes the whole spec, credentials and working directory included. */
must_check int run_settings_apply(const struct run_settings *settings, const struct plan *plan,
                                  struct launch_spec *spec, struct error *err);
void run_settings_free(struct run_settings *settings);
