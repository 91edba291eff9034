#include "daemon/kernel/request.h"

#include "daemon/admin/relay.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/notify.h"
#include "daemon/cache/pages.h"
#include "daemon/kernel/patch.h"
#include "daemon/kernel/pin_wait.h"
#include "daemon/kernel/protocol.h"
#include "daemon/ops/locks.h"

static void interrupt(struct connection *connection, const char *body)
{
    const struct fuse_interrupt_in *in = (const struct fuse_interrupt_in *)body;
    connection_note_interrupt(connection, in->unique);
    locks_interrupt(connection, in->unique);
    relay_interrupt(connection, in->unique);
}

void request_serve(struct connection *connection, char *request, size_t length)
{
    const struct fuse_in_header *header = (const struct fuse_in_header *)request;
    connection->requests++;
    if (header->opcode == FUSE_INTERRUPT) {
        interrupt(connection, request + sizeof *header);
        return;
    }
    /* Whatever a newer kernel or libfuse may add is refused here, before libfuse can act on it. */
    const struct operation_need *need = needs_of(header->opcode);
    if (connection->ending || !need) {
        notify_refuse(connection->fd, request,
                      connection->ending             ? ENOTCONN
                      : header->opcode == FUSE_IOCTL ? ENOTTY
                                                     : ENOSYS);
        return;
    }
    struct pending_request pending = {.unique = header->unique,
                                      .pid = (pid_t)header->pid,
                                      .opcode = header->opcode,
                                      .node = header->nodeid};
    stalled_begin_request(connection, &pending);
    call_declare(need);
    patch_begin(connection, request, length);
    int result = pin_wait(connection, request, length);
    if (result < 0 && header->opcode == FUSE_WRITE)
        pages_note_failed_write(connection, node_of(connection, header->nodeid));
    if (result < 0)
        notify_refuse(connection->fd, request, -result);
    else
        fuse_session_process_buf(connection->fuse,
                                 &(struct fuse_buf){.size = length, .mem = request});
    /* The kernel will not release a file that it never heard of. */
    struct fuse_file_info lost = {.fh = patch_end()};
    if (lost.fh && !connection->is_cached)
        handle_close(handle_of(&lost));
    call_declare(NULL);
    stalled_end_request(connection, &pending);
    for (int rank = 0; rank < LOCK_RANKS; rank++)
        ASSERT_UNLOCKED(rank);
    audit_keep_pace(&connection->session->audit);
}
