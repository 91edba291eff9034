/*
 * A second process that delivers the notifications which can wait in the kernel.
 *
 * Such a wait cannot be killed, and it ends only when some request is answered. A daemon that was
 * killed in one would never finish dying: its mounts would hang instead of failing. The notifier
 * outlives the daemon, and refuses requests until its own waits are over.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Call once, before any thread starts. */
must_check int notifier_start(struct error *err);

/*
 * Returns once the kernel has taken `messages` (daemon/cache/notify.h). `line` starts as -1, and
 * the caller closes it when done. Without a notifier, this process delivers them.
 */
void notifier_deliver(int *line, int device, const struct buffer *messages);
