/*
 * Plays a script against a hub with one runner and one client. Each line opens a connection:
 *     r ROUTE BODY     from the runner, with the right token and epoch
 *     c RUNNER BODY    a request of the client
 *     k RUNNER BODY    the same, with BODY as it is after a chunked head; | stands for CRLF
 *     g PATH           a GET of the client
 *     x                the oldest connection hangs up
 *     t                a minute passes
 *     h BYTES          the rest of the script, as it is
 * Afterwards nothing may be charged to anyone.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/tree.h"
#include "http/connection.h"
#include "http/loop.h"
#include "hub/epoch.h"
#include "hub/events.h"
#include "hub/members.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct stage {
    struct loop loop;
    struct hub *hub;
    struct hub_runner *runner;
    struct hub_client *client;
    int peers[32];
    size_t opened, closed;
};

static char dir[] = "/dev/shm/sbxfs-fuzz.XXXXXX";

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void remove_dir(void)
{
    require(tree_remove(AT_FDCWD, dir) == 0);
}

/* Each member's token is its name. */
static void make_store(void)
{
    struct error err;
    require(mkdtemp(dir) && atexit(remove_dir) == 0);
    struct hub_store *store = hub_store_open(dir, &err);
    autojson json_t *grant =
        json_pack("{s:[s],s:[s],s:[s]}", "runners", "r", "profiles", "p", "credentials", "k");
    const struct member_record runner = {"r", true, false, token_digest("r"), grant};
    const struct member_record client = {"c", false, false, token_digest("c"), grant};
    require(store && hub_store_save(store, &runner, &err) >= 0 &&
            hub_store_save(store, &client, &err) >= 0);
    hub_store_close(store);
}

static void run_pending_events(struct stage *stage)
{
    event_base_loop(stage->loop.base, EVLOOP_NONBLOCK);
}

static void connect_with(struct stage *stage, const char *bytes, size_t length)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    connection_open(stage->hub->server, ends[0], &(struct http_peer){{0}}, false);
    send(ends[1], bytes, length, MSG_NOSIGNAL);
    stage->peers[stage->opened++] = ends[1];
}

static void send_request(struct stage *stage, char kind, const char *text, size_t length)
{
    const char *space = memchr(text, ' ', length);
    int word = (int)(space ? (size_t)(space - text) : length);
    size_t body = space ? length - (size_t)word - 1 : 0;
    autobuffer struct buffer request = {0};
    if (kind == 'r')
        buffer_printf(&request,
                      "POST " PROTOCOL_RUNNER_PATH "r/%.*s HTTP/1.1\r\nX-Runner-Protocol: 1\r\n"
                      "X-Runner-Instance: i\r\nX-Runner-Epoch: %lld\r\n",
                      word, text, (long long)stage->runner->epoch);
    else if (kind == 'c' || kind == 'k')
        buffer_printf(&request, "POST /api/v1/runners/%.*s/requests HTTP/1.1\r\n", word, text);
    else
        buffer_printf(&request, "GET %.*s HTTP/1.1\r\n", word, text);
    buffer_printf(&request, "Authorization: Bearer %s\r\n", kind == 'r' ? "r" : "c");
    if (kind == 'k')
        buffer_puts(&request, "Transfer-Encoding: chunked\r\n\r\n");
    else
        buffer_printf(&request, "Content-Length: %zu\r\n\r\n", body);
    for (const char *at = text + length - body; at < text + length; at++) {
        if (kind == 'k' && *at == '|')
            buffer_puts(&request, "\r\n");
        else
            buffer_append(&request, at, 1);
    }
    connect_with(stage, request.data, request.length);
}

static void hang_up(struct stage *stage)
{
    char start[9];
    autoclose int fd = stage->peers[stage->closed++];
    ssize_t got = read(fd, start, sizeof start);
    require(got <= 0 || (got == sizeof start && memcmp(start, "HTTP/1.1 ", sizeof start) == 0));
}

static void play(struct stage *stage, const char *script)
{
    for (const char *line = script; *line && stage->opened < ARRAY_SIZE(stage->peers);) {
        size_t length = *line == 'h' ? strlen(line) : strcspn(line, "\n");
        if (*line == 'h' && length > 2) {
            connect_with(stage, line + 2, length - 2);
        } else if (*line == 'x' && stage->closed < stage->opened) {
            hang_up(stage);
        } else if (*line == 't') {
            epoch_tick(stage->runner, clock_monotonic_ms() + 60000);
            events_tick(stage->client, clock_monotonic_ms() + 60000);
        } else if (length > 2) {
            send_request(stage, *line, line + 2, length - 2);
        }
        run_pending_events(stage);
        line += length + (line[length] == '\n');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct hub_options options = {HUB_DEFAULT_TIMERS, .artifact_quota = 1 << 20};
    static struct stage stage;
    struct error err;
    if (!stage.hub) {
        signal(SIGPIPE, SIG_IGN);
        make_store();
        require(loop_open(&stage.loop, &err) == 0);
        require((stage.hub = hub_new(stage.loop.base, dir, &options, &err)));
        stage.runner = members_find_runner(stage.hub, "r");
        stage.client = members_find_client(stage.hub, "c");
        strcpy(stage.hub->boot, "b");
    }
    /* Scripts can then name commands and channels, which are numbered together from 1. */
    stage.hub->sequence = stage.opened = stage.closed = 0;
    autofree char *script = strndup((const char *)data, size);
    play(&stage, script);
    while (stage.closed < stage.opened)
        hang_up(&stage);
    run_pending_events(&stage);
    epoch_go_offline(stage.runner);
    events_free(stage.client);
    json_decref(steal_pointer(&stage.client->tombstones));
    run_pending_events(&stage);
    const struct http_account *client = &stage.client->member.account;
    const struct http_account *runner = &stage.runner->member.account;
    require(!client->bytes && !client->connections && !runner->bytes && !runner->connections);
    require(!stage.runner->commands && !stage.runner->channels);
    return 0;
}
