/*
 * The messages behind ipc/daemon_client.h. Each is its length, then wire fields (base/wire.h). A
 * call starts with its admin_op. An answer starts with an errno value: after 0 comes the result,
 * after any other the error's code and message.
 */
#pragma once

#include "base/wire.h"
#include "ipc/daemon_client.h"

enum admin_op {
    ADMIN_PUT_SESSION,
    ADMIN_DROP_SESSION,
    ADMIN_ATTACH,
    ADMIN_DETACH,
    ADMIN_PUT_RUN,
    ADMIN_DROP_RUN,
    ADMIN_SYNC,
    ADMIN_FREEZE,
    ADMIN_RELOAD,
    ADMIN_STATUS,
    ADMIN_OPEN_EVENTS,
    ADMIN_MARK,
    ADMIN_FEED,
    ADMIN_TAKE_PINS,
    ADMIN_PUT_GROUPS,
    ADMIN_READ_CHANGES,
    ADMIN_FORGET_CHANGES,
    ADMIN_DRAFT_ACTIVITY,
    ADMIN_THAW_CHANGED,
    ADMIN_PUT_SAVE_DIR,
    ADMIN_RECORD_ABSENT,
    ADMIN_HOLD_OPEN_FILES,
};

/* `fd` travels with the message unless it is negative. */
must_check int admin_rpc_send(int socket, const struct buffer *message, int fd);
/* -EPIPE at the end of the stream. A descriptor that came along goes to *fd. */
must_check int admin_rpc_receive(int socket, struct buffer *message, int *fd);

void admin_rpc_put_session(struct buffer *out, const struct daemon_session *session);
/* The strings point into the message. Without memory, `in` fails. */
struct daemon_session admin_rpc_get_session(struct wire *in);
void admin_rpc_free_session(struct daemon_session *session);
#define autosettings AUTO(admin_rpc_free_session)

void admin_rpc_put_query(struct buffer *out, const struct changes_query *query);
/* Its cursors lie in `cursors`, which the caller frees. */
struct changes_query admin_rpc_get_query(struct wire *in, struct buffer *cursors);

void admin_rpc_put_holder(struct buffer *out, const struct daemon_holder *holder);
struct daemon_holder admin_rpc_get_holder(struct wire *in);
