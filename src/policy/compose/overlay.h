/*
 * What the flags of a run change in the rules of its session. Making an overlay looks at the host.
 * Applying one does not, so the daemon can, and to whichever policy is in force. Sessions store
 * overlays, which have the version of a snapshot.
 */
#pragma once

#include "policy/policy.h"

struct overlay_flags {
    struct policy_strings presets, hide, show;
    struct policy_strings
        extras; /* the run's --read and --write paths, as named and as they really are */
};

/*
 * Appends the overlay to `out`, or nothing if the flags change no rule. `policy` must be freshly
 * loaded, and has the overlay's rules afterwards. Two overlays that differ only in what git tracks
 * get the same *id. A bad flag has the code "invalid_request".
 */
must_check int overlay_make(struct policy *policy, const struct overlay_flags *flags,
                            struct buffer *out, uint64_t *id, struct error *err);
/* A reference to `policy` if `length` is 0, and else a new policy. NULL on failure. */
struct policy *overlay_apply(struct policy *policy, const void *overlay, size_t length,
                             struct error *err);
