/* What the flags of `sbxfs run` ask for. */
#pragma once

#include "base/command.h"
#include "sandbox/caller/client_run.h"

/* Starts as `= {0}`. */
struct run_settings {
    struct client_run_options options; /* all but `grant.tmp`; it points into the rest */
    struct launch_spec own;            /* holds only argv, env, hosts, extras and timeout_ms */
    struct launch_list allow, sources;
    struct daemon_extra *extras;
};

/* A usage error has the code "invalid_request". */
must_check int run_settings_read(struct run_settings *settings, const struct arguments *args,
                                 bool builtin, struct error *err);
/* Makes the whole spec, credentials and working directory included. */
must_check int run_settings_apply(const struct run_settings *settings, const struct arguments *args,
                                  const struct plan *plan, struct launch_spec *spec,
                                  struct error *err);
void run_settings_free(struct run_settings *settings);
