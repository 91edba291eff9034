/*
 * The pages that the kernel has of a file, on a connection that `is_cached`. There no open gives
 * the chance to drop them, so the daemon follows which files have any, and as of when. On other
 * connections these functions do nothing.
 */
#pragma once

#include "daemon/inode/node.h"

/* Before the kernel gets any of the file's content, and before its verdict is asked. */
void pages_note_read(struct connection *connection, struct node *node);
/* Before a change that the kernel makes to its pages too. */
void pages_note_change(struct connection *connection, struct node *node, bool adds_pages);
/* Before a write is answered with an error, or as short: its bytes are in the pages already. */
void pages_note_failed_write(struct connection *connection, struct node *node);

/*
 * With the connection's lock, before the node takes on `st`. If it returns false, the attributes
 * must not be cached, so that the next read asks for them and comes to pages_drop_if_stale().
 */
bool pages_are_current(const struct connection *connection, struct node *node,
                       const struct stat *st);
/* It waits for the kernel, so hold no lock. */
void pages_drop_if_stale(struct connection *connection, struct node *node);
