/* When the sidecar ends: on a signal, from idleness, or with its daemon. */
#pragma once

#include "base/error.h"

extern struct lifetime {
    bool takeover; /* the daemon has had a sidecar before */
    bool stopping;
    bool lost_daemon;
} lifetime;
must_check int lifetime_start(bool may_idle, struct error *err);
/* Some work has ended: the time before an idle exit starts again. */
void lifetime_touch(void);
void lifetime_lose_daemon(void);
/* Whether it is stopping, or is about to because the daemon has died. */
bool lifetime_is_ending(void);
