/* The -o options of a bare mount, as mount(8) hands them to its helper. */
#pragma once

#include "policy/parse/allow.h"

/* `= {0}` has the defaults. The strings are its own, and NULL if they were not given. */
struct mount_options {
    char *session, *profile, *state;
    bool narrowed; /* `allow` was given, even if empty */
    struct allow_list allow;
    bool draft, pin;
    bool allow_other;
    bool no_git;
    unsigned long flags; /* MS_* */
};

/* Adds the options in `text` to those so far. With `sloppy`, unknown ones are passed over. */
must_check int mount_options_parse(struct mount_options *options, const char *text, bool sloppy,
                                   struct error *err);
void mount_options_free(struct mount_options *options);
