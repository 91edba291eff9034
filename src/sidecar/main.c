/* sbxfs-sidecar detach|serve WORKSPACE...: started by the keeper (keeper.h). */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/command.h"
#include "base/file.h"
#include "base/path.h"
#include "ipc/keeper_client.h"
#include "ipc/layout.h"
#include "sidecar/daemon_events.h"
#include "sidecar/disk_reserve.h"
#include "sidecar/lifetime.h"
#include "sidecar/reload/reload.h"
#include "sidecar/server.h"
#include "sidecar/session/stored.h"
#include "sidecar/worker.h"
#include "store/reserve.h"

static int open_stores(struct error *err)
{
    autofree char *state = path_join(sidecar.workspace.dir, LAYOUT_STORE);
    autofree char *audit = path_join(sidecar.workspace.dir, "audit.db");
    if (!state || !audit)
        return out_of_memory(err);
    if (!(sidecar.store = store_open(state, err)) || !(sidecar.audit = audit_open(audit, err)))
        return -EIO;
    return 0;
}

static int start(bool may_idle, struct error *err)
{
    if (fcntl(KEEPER_LISTENER_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(KEEPER_LOCK_FD, F_SETFD, FD_CLOEXEC) < 0 || !(sidecar.loop = event_base_new()))
        return error_system(err, errno, "cannot start the sidecar");
    if (lifetime_start(may_idle, err) < 0 || workers_start(err) < 0)
        return -EIO;
    disk_reserve_start();
    if (open_stores(err) < 0 || !(sidecar.daemon = daemon_connect(sidecar.workspace.dir, err)) ||
        reload_start(err) < 0 || daemon_events_start(err) < 0)
        return -EIO;
    for (const struct op_group *const *group = op_groups; *group; group++)
        if ((*group)->start && (*group)->start(err) < 0)
            return -EIO;
    return server_start(err);
}

/* The datagram of sd_notify(3), which lets systemd start what needs the workspace. */
static void announce_ready(void)
{
    if (!lifetime.takeover)
        report("serving %s", sidecar.workspace.origin);
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = name ? strlen(name) : 0;
    if (length == 0 || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, name, length);
    if (*name == '@')
        address.sun_path[0] = '\0';
    autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        report("cannot tell systemd that the workspace is ready: %s", strerror(errno));
}

/* Records that a full disk has kept in the queue would be lost. */
static void close_audit_log(void)
{
    bool stuck = audit_flush(sidecar.audit, NULL) < 0;
    autoloan struct reserve_loan loan = reserve_borrow(stuck ? sidecar.workspace.root : NULL);
    audit_close(sidecar.audit);
}

int main(int argc, char **argv)
{
    if (query_is(STORED_SESSIONS_QUERY, argc, argv))
        return query_serve(argv, stored_sessions);
    if (argc != WORKSPACE_WORDS + 2) {
        report("sbxfs-sidecar is started by sbxfs; see sbxfs serve --help");
        return EXIT_USAGE;
    }
    workspace_from_words(&sidecar.workspace, argv + 2);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    file_raise_limit();
    struct error err = {0};
    bool serves = strcmp(argv[1], "serve") == 0;
    if (start(!serves, &err) < 0) {
        report("%s", err.message);
        server_refuse(&err);
        _exit(SIDECAR_CANNOT_START);
    }
    if (serves)
        announce_ready();
    event_base_dispatch(sidecar.loop);
    server_stop();
    workers_stop();
    for (const struct op_group *const *group = op_groups; *group; group++)
        if ((*group)->stop)
            (*group)->stop();
    close_audit_log();
    store_close(sidecar.store);
    return lifetime.lost_daemon ? SIDECAR_LOST_DAEMON : 0;
}
