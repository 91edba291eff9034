/*
 * The handles of a connection that `is_cached`. Its kernel reports neither opens nor closes, so a
 * request opens the file that it needs, and the handle is kept: for the next write, and for reading
 * if the file loses its name. Only the latest are kept, and those whose file could not be opened
 * again.
 */
#pragma once

#include "daemon/inode/handle.h"

/* What a CREATE is answered with in place of a handle. Any other open file comes with 0. */
enum {
    KEPT_CREATOR = 1
};

/*
 * A handle that is good for `need`, for the caller to use; or NULL. Whoever `has_created` the file
 * may use it whatever its mode says.
 */
struct handle *kept_find(struct connection *connection, struct node *node, enum need need,
                         bool has_created);
/* Ends the use of a handle from kept_find() or handle_open(). Accepts NULL. */
void kept_return(struct handle **handle);
#define autokept AUTO(kept_return)

/*
 * Before a file loses a name, since a process may have it open. It leaves *handle NULL on other
 * connections, and for what is no regular file. Accepts a NULL `node`.
 */
must_check int kept_hold_file(const struct call *call, struct node *node, struct handle **handle);

/* Closes the node's handles if the kernel has forgotten it, or if it can be opened again. */
void kept_close_needless(struct connection *connection, struct node *node);
/* Closes the session's idle handles. Those that cannot be opened again only stop writing. */
void kept_close_all(const struct session *session);
/*
 * For a frozen session, whose files may lose their names now. It holds those that show one of these
 * inode numbers, until the kernel forgets them or a later call finds them closed and with a name.
 * It sorts the numbers.
 */
must_check int kept_hold_open_files(const struct session *session, uint64_t *inodes, size_t count);
