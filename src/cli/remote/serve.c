#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/number.h"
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
    return remote_read_quota(args, &options->artifact_quota);
}

/* `grant` comes to own the profiles. */
static int read_join_options(const struct arguments *args, json_t *grant, struct hub_join *join)
{
    const char *limit = arguments_get(args, "join-limit");
    const char *prefix = arguments_get(args, "join-prefix");
    bool wanted = arguments_get(args, "join-token-file");
    if (!wanted && (limit || prefix || arguments_get(args, "join-profile")))
        return command_usage_error(args, "the options --join-* need --join-token-file FILE");
    if (remote_add_to_grant(args, grant, "join-profile", "profiles", wanted) != 0)
        return EXIT_USAGE;
    if (prefix && *prefix && !text_is_name(prefix))
        return command_usage_error(args, "--join-prefix must be the start of a name: " NAME_RULE);
    int count = limit ? number_parse_int(limit) : HUB_JOINED;
    if (count < 0)
        return command_usage_error(args, "--join-limit must be a whole number");
    *join = (struct hub_join){.profiles = json_object_get(grant, "profiles"),
                              .prefix = prefix ?: "",
                              .limit = (unsigned)count};
    return 0;
}

/* Without the flag, `digest` stays empty. */
static int read_token(const struct arguments *args, const char *flag, struct sha256_digest *digest,
                      struct error *err)
{
    const char *file = arguments_get(args, flag);
    if (!file)
        return 0;
    autofree char *token = token_read_file(file, err);
    return token ? sha256_of(token, strlen(token), digest, err) : -EINVAL;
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
    autojson json_t *join_grant = json_object();
    if (read_options(args, &options) != 0 ||
        read_join_options(args, join_grant, &options.join) != 0)
        return EXIT_USAGE;
    struct error err;
    if (read_token(args, "join-token-file", &options.join.token, &err) < 0 ||
        read_token(args, "metrics-token-file", &options.metrics_token, &err) < 0)
        return command_fail(&err);
    if (token_matches(&options.metrics_token, &options.join.token))
        return command_usage_error(args, "the metrics token must differ from the join token");
    const char *certificate = arguments_get(args, "cert");
    if (certificate && !(options.tls = listen_tls(certificate, arguments_get(args, "key"), &err)))
        return command_fail(&err);
    int result = serve(arguments_get(args, "listen"), &options, &err);
    SSL_CTX_free(options.tls);
    return result < 0 ? command_fail(&err) : 0;
}
