#include "sandbox/probe.h"

#include <poll.h>
#include <sys/stat.h>

#include "sandbox/launch.h"
#include "sandbox/protocol.h"

enum {
    PROBE_TIMEOUT_MS = 30000
};

int sandbox_probe(struct error *err)
{
    struct stat own;
    if (stat("/proc/thread-self/ns/net", &own) < 0)
        return error_system(err, errno, "the kernel has no network namespaces");
    autospec struct launch_spec spec = {.uid = geteuid(),
                                        .gid = getegid(),
                                        .network = NETWORK_LIST,
                                        .timeout_ms = PROBE_TIMEOUT_MS};
    launch_spec_set(&spec, &spec.cwd, "/");
    launch_spec_add(&spec, &spec.argv, INSIDE_INIT);
    launch_spec_add(&spec, &spec.argv, INIT_PROBE);
    launch_spec_printf(&spec, &spec.argv, "%ju", (uintmax_t)own.st_ino);
    const struct launch_io io = {{LAUNCH_NULL, LAUNCH_NULL, LAUNCH_NULL}};
    struct launch *launch = launch_start(&spec, &io, err);
    if (!launch)
        return error_value(err ? err->number : EIO);

    struct launch_event event = {0};
    bool refused = false;
    while (event.type != LAUNCH_ENDED) {
        if (launch_next(launch, &event))
            refused |= event.type == LAUNCH_REFUSED;
        else
            poll(&(struct pollfd){launch_fd(launch), POLLIN}, 1, -1);
    }
    launch_free(launch);
    if (event.exit_code == 0 && refused)
        return 0;
    return error_set(err, ENOTSUP, "%s",
                     *event.message ? event.message
                     : event.exit_code == PROBE_NOT_ISOLATED
                         ? "a sandbox does not get an empty network of its own"
                         : "a sandbox's proxy does not answer");
}
