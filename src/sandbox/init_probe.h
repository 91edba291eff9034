/* `sbxfs-init --probe NAMESPACE`: the inner half of sandbox_probe(). */
#pragma once

/* `host_namespace` is the inode number of the host's network. Returns the exit code. */
int init_probe(const char *host_namespace);
