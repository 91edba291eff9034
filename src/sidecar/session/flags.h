/*
 * What a session keeps of the flags of `sbxfs run`. Flags are an array of "--NAME=VALUE", which
 * only `sbxfs run` reads. Rules are {"id", "overlay", "flags"}, with an overlay
 * (policy/compose/overlay.h) in base64, and the arrays "with", "hide" and "show" that made it.
 *
 * All of a session's commands share its view and the kernel's caches, and so its rules. A run's own
 * rules therefore hold for the whole session until its last command has ended.
 */
#pragma once

#include "sidecar/session/session.h"

/* The flags that a run gets without giving them: the config's paths, and what `session` has saved.
 */
json_t *session_default_flags(const struct session *session);

/* The overlay in force, or NULL. */
json_t *session_overlay(const struct session *session);
/* Whether a command or a mount of the session is under other rules than these, which may be NULL.
 */
bool session_has_other_rules(const struct session *session, const json_t *rules);
/* Refuses a mount, or an exec from outside the run, while a --show holds that is not saved. */
must_check int session_check_joinable(const struct session *session, struct error *err);
/*
 * Puts a run's rules in force, which may be NULL. With `flags`, it saves those and the rules in
 * place of the earlier ones. A failure changes nothing.
 */
must_check int session_set_rules(struct session *session, json_t *rules, json_t *flags,
                                 struct error *err);
/*
 * Returns to the saved rules, unless a command is still running. If the run's rules only hid more,
 * and the session has no bare mount, the daemon is told when the session is next used.
 */
void session_restore_rules(struct session *session);
