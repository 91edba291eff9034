#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/socket.h"
#include "cli/remote/remote.h"
#include "http/listen.h"
#include "http/loop.h"
#include "hub/hub.h"

enum {
    LONGEST_TIMER_MS = 24 * 3600 * 1000
};

static int set_timer(const struct arguments *args, struct hub_timers *timers, const char *text)
{
    const struct {
        const char *name;
        int64_t *value;
    } names[] = {
        {"poll=", &timers->poll},     {"redeliver=", &timers->redeliver},
        {"expire=", &timers->expire}, {"offline=", &timers->offline},
        {"head=", &timers->head},     {"idle=", &timers->idle},
        {"keep=", &timers->keep},
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        uint64_t time;
        if (!text_starts_with(text, names[i].name))
            continue;
        if (text_parse_duration(text + strlen(names[i].name), &time) < 0 || time == 0 ||
            time > LONGEST_TIMER_MS)
            return command_usage_error(args, "--timer %s: the time must be from 1ms to 24h", text);
        *names[i].value = (int64_t)time;
        return 0;
    }
    return command_usage_error(args, "--timer %s: there is no such timer", text);
}

static int read_options(const struct arguments *args, struct hub_options *options)
{
    *options = (struct hub_options){
        .timers = HUB_DEFAULT_TIMERS,
        .require_confinement = arguments_get(args, "require-network-confinement"),
    };
    size_t cursor = 0;
    for (const char *text; (text = arguments_next(args, "timer", &cursor));)
        if (set_timer(args, &options->timers, text) != 0)
            return EXIT_USAGE;
    if (options->timers.offline <= options->timers.poll)
        return command_usage_error(args, "the timer offline must be longer than poll");
    if (!arguments_get(args, "listen"))
        return command_usage_error(args, "hub serve needs --listen HOST:PORT");
    if (!arguments_get(args, "cert") != !arguments_get(args, "key"))
        return command_usage_error(args, "--cert and --key go together");
    return 0;
}

static int lock_folder(const char *dir, struct error *err)
{
    int result = file_make_dirs(dir, 0700);
    autoclose int fd = result < 0 ? -1 : open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_system(err, result < 0 ? result : errno, "cannot open %s", dir);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return steal_fd(&fd);
    if (errno == EWOULDBLOCK)
        return error_set(err, EBUSY, "a hub is already running on %s", dir);
    return error_system(err, errno, "cannot lock %s", dir);
}

static int open_sockets(struct hub *hub, const char *dir, const char *address, struct error *err)
{
    int local = socket_listen(dir, HUB_SOCKET);
    int result = local < 0 ? local : http_server_listen(hub->server, local, true);
    if (result < 0)
        return error_system(err, result, "cannot listen on %s/" HUB_SOCKET, dir);
    int public = listen_open(address, hub->options.tls, err);
    if (public < 0)
        return public;
    autofree char *bound = listen_describe(public);
    if ((result = http_server_listen(hub->server, public, false)) < 0)
        return error_system(err, result, "cannot listen on %s", address);
    report("the hub is listening on %s://%s", hub->options.tls ? "https" : "http",
           bound ? bound : address);
    return 0;
}

static int serve(const char *address, const struct hub_options *options, struct error *err)
{
    autofree char *dir = hub_store_locate(err);
    autoclose int lock = dir ? lock_folder(dir, err) : -1;
    if (lock < 0)
        return -EIO;
    /* Each runner holds a few connections, and the usual soft limit is 1,024. */
    file_raise_limit();
    autoloop struct loop loop = {0};
    struct hub *hub = loop_open(&loop, err) == 0 ? hub_new(loop.base, dir, options, err) : NULL;
    int result = hub && open_sockets(hub, dir, address, err) == 0 ? loop_run(&loop, err) : -EIO;
    hub_free(hub);
    return result;
}

int remote_hub_serve(const struct arguments *args)
{
    struct hub_options options;
    if (read_options(args, &options) != 0)
        return EXIT_USAGE;
    struct error err;
    const char *certificate = arguments_get(args, "cert");
    if (certificate && !(options.tls = listen_tls(certificate, arguments_get(args, "key"), &err)))
        return command_fail(&err);
    int result = serve(arguments_get(args, "listen"), &options, &err);
    SSL_CTX_free(options.tls);
    return result < 0 ? command_fail(&err) : 0;
}
