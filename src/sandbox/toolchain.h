/* The presets of a launch_spec, and advice on those that it lacks. */
#pragma once

#include "policy/preset/resolve.h"
#include "sandbox/spec.h"

/* preset_resolve() for the sandbox of `spec`. */
must_check int toolchain_resolve(const struct launch_spec *spec, struct policy_strings names,
                                 struct preset_items *out, struct error *err);

/*
 * The name of a preset that the spec lacks and that would show the host's `program`, which the
 * caller frees; or NULL. One that lists the program is preferred.
 */
char *toolchain_find_preset(const struct launch_spec *spec, const char *program);
/* The same for a preset that lists a program of this name, wherever that is. */
char *toolchain_find_preset_by_name(const struct launch_spec *spec, const char *name);
/* Appends how to use the preset: "add --with NAME", or the key of a policy file. */
void toolchain_advise(const struct launch_spec *spec, const char *preset, struct buffer *out);

/*
 * Reports each toolchain of which the command is likely to run another copy than the caller's PATH
 * gives. It reads no preset if all of the PATH is in the system's directories.
 */
void toolchain_warn(const struct launch_spec *spec);
/*
 * The same for each that the sandbox lacks altogether. Call it when the command has exited with
 * 127, as a shell or env(1) does for a program that it cannot find.
 */
void toolchain_report_missing(const struct launch_spec *spec);
