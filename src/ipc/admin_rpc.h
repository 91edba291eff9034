/*
 * The messages behind ipc/daemon_client.h. Each is its length, then wire fields (base/wire.h). An
 * order starts with its number. An answer starts with an errno value: after 0 comes the result,
 * after any other the error's code and message.
 */
#pragma once

#include "base/wire.h"
#include "ipc/daemon_client.h"

enum order {
    ORDER_PUT_SESSION,
    ORDER_DROP_SESSION,
    ORDER_ATTACH,
    ORDER_DETACH,
    ORDER_PUT_RUN,
    ORDER_DROP_RUN,
    ORDER_SYNC,
    ORDER_FREEZE,
    ORDER_RELOAD,
    ORDER_STATUS,
    ORDER_OPEN_LINK,
    ORDER_MARK,
    ORDER_FEED,
};

/* `fd` travels with the message unless it is negative. */
must_check int orders_send(int socket, const struct buffer *message, int fd);
/* -EPIPE at the end of the stream. A descriptor that came along goes to *fd. */
must_check int orders_receive(int socket, struct buffer *message, int *fd);

void orders_put_session(struct buffer *out, const struct daemon_session *session);
/* The strings point into the message. Without memory, `in` fails. */
struct daemon_session orders_get_session(struct wire *in);
void orders_free_session(struct daemon_session *session);
#define autosettings __attribute__((cleanup(orders_free_session)))

void orders_put_holder(struct buffer *out, const struct daemon_holder *holder);
struct daemon_holder orders_get_holder(struct wire *in);
