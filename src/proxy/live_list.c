/* The second half of route.h: the list that the sidecar keeps up to date, and what it refuses. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <utlist.h>

#include "base/shell.h"
#include "base/text.h"
#include "policy/match/verdict.h"
#include "proxy/route.h"

enum {
    /* Watching the file instead would take one of the user's few inotify instances. */
    CHECK_MS = 250
};

struct route_hold {
    char host[256];
    uint16_t port;
    struct proxy_route route; /* with only the addresses that the connection may be using */
    int sockets[2];
    bool is_cut;
    struct route_hold *prev, *next;
};

static struct {
    int dir, changes;
    struct policy_strings fixed;
    bool builtin;
    route_report_fn *report_cut;
    pthread_mutex_t lock; /* for the rest */
    struct route_hold *holds;
    bool is_watching;
} live = {.dir = -1, .changes = -1, .lock = PTHREAD_MUTEX_INITIALIZER};

/* Unlike inotify, F_NOTIFY has no limit for a user. The directory stays open for it. */
static int watch_directory(int dir)
{
    sigset_t notice;
    sigemptyset(&notice);
    sigaddset(&notice, SIGIO);
    autoclose int watched = openat(dir, ".", O_RDONLY | O_CLOEXEC);
    if (watched < 0 || sigprocmask(SIG_BLOCK, &notice, NULL) < 0 ||
        fcntl(watched, F_NOTIFY, DN_RENAME | DN_MULTISHOT) < 0)
        return -1;
    watched = -1;
    return signalfd(-1, &notice, SFD_CLOEXEC | SFD_NONBLOCK);
}

int route_list_changes(void)
{
    return live.changes;
}

void route_follow(const char *tmp, struct policy_strings hosts, bool builtin,
                  route_report_fn *report_cut)
{
    live.dir = tmp ? host_list_open(tmp) : -ENOENT;
    if (live.dir == -ENOENT)
        live.fixed = hosts;
    live.changes = live.dir < 0 ? -1 : watch_directory(live.dir);
    live.builtin = builtin;
    live.report_cut = report_cut;
}

void route_read_list(struct host_list *list)
{
    if (live.dir >= 0) {
        host_list_read(live.dir, list);
        return;
    }
    const char **items = calloc(live.fixed.count + 1, sizeof *items);
    for (size_t i = 0; items && i < live.fixed.count; i++)
        items[i] = live.fixed.items[i];
    list->network = (struct policy_network){NETWORK_LIST, {items, items ? live.fixed.count : 0}};
    list->builtin = live.builtin;
}

static void hint_to_list(const struct host_list *list, const char *entry, bool is_address,
                         struct buffer *hint)
{
    buffer_puts(hint, is_address ? "if the session may reach that address, add " : "add ");
    if (list->builtin) {
        buffer_puts(hint, "--net ");
        shell_quote(hint, entry);
        buffer_puts(hint, ", or list it under `network` in " HINT_CONFIG);
    } else {
        buffer_printf(hint, "\"%s\" to `network` in the profile", entry);
    }
}

void route_explain(const struct host_list *list, const char *host, uint16_t port,
                   const char *unlisted, struct route_denial *denial)
{
    struct host_text target = host_entry(host, port);
    struct host_text entry = host_entry(*unlisted ? unlisted : host, port);
    struct host_request request;
    bool is_valid = host_request_parse(target.text, &request);
    snprintf(request.address, sizeof request.address, "%s", unlisted);
    enum host_verdict verdict = is_valid ? host_list_judge(list, &request) : HOST_UNLISTED;
    autobuffer struct buffer reason = {0}, hint = {0};
    if (verdict == HOST_ASK) {
        target = host_request_text(&request);
        buffer_puts(&reason, "not allowed without approval: ");
        if (*unlisted)
            buffer_printf(&reason, "that is a %s address; ", route_scope(unlisted) ?: "private");
        buffer_puts(&reason, "run `sbxfs request --net ");
        shell_quote(&reason, entry.text);
        buffer_puts(&reason, "`, which waits for the owner's answer, and then try again");
        buffer_puts(&hint, "the owner answers in sbxfs watch, or with sbxfs pending and approve");
    } else if (verdict == HOST_REJECTED) {
        buffer_puts(&reason, "not allowed: the owner has rejected this host");
        buffer_puts(&hint, "the owner can still approve it; see sbxfs pending --all");
    } else if (verdict == HOST_QUIET) {
        buffer_puts(&reason, "not allowed: `quiet-hosts` has this host");
    } else if (*unlisted) {
        buffer_printf(&reason,
                      "not allowed: %s is at %s, a loopback, private or link-local address that "
                      "the network list does not have",
                      host, unlisted);
    } else {
        buffer_puts(&reason, list->network.mode == NETWORK_NONE
                                 ? "not allowed: the session has no network"
                                 : "not allowed: the network list does not have this host");
    }
    if (is_valid && !hint.length)
        hint_to_list(list, entry.text, *unlisted, &hint);
    snprintf(denial->target, sizeof denial->target, "%s", target.text);
    snprintf(denial->reason, sizeof denial->reason, "%s", reason.data ?: "not allowed");
    snprintf(denial->hint, sizeof denial->hint, "%s", hint.data ?: "");
}

static bool is_admitted(const struct host_list *list, const struct route_hold *hold)
{
    for (size_t i = 0; i < hold->route.count; i++)
        if (!route_allows(&list->network, hold->host, hold->port, &hold->route.addresses[i]))
            return false;
    return network_admits(&list->network, hold->host, hold->port);
}

/* An orderly end would make a download that was cut off look complete. */
static void reset(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (connect(socket, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(socket, SHUT_RDWR);
}

/* It holds the lock, so that no socket is closed and its number used again meanwhile. */
static void cut_unlisted(const struct host_list *list)
{
    for (struct route_hold *hold = live.holds; hold; hold = hold->next) {
        if (hold->is_cut || is_admitted(list, hold))
            continue;
        hold->is_cut = true;
        reset(hold->sockets[0]);
        reset(hold->sockets[1]);
    }
}

static void *watch_holds(void *context UNUSED)
{
    for (bool goes_on = true; goes_on;) {
        poll(NULL, 0, CHECK_MS);
        autohostlist struct host_list list = {0};
        pthread_mutex_lock(&live.lock);
        route_read_list(&list);
        cut_unlisted(&list);
        goes_on = live.is_watching = live.holds != NULL;
        pthread_mutex_unlock(&live.lock);
    }
    return NULL;
}

struct route_hold *route_hold(const char *host, uint16_t port, const struct proxy_route *route,
                              int client, int server)
{
    struct route_hold *hold = malloc(sizeof *hold);
    if (!hold)
        return NULL;
    *hold = (struct route_hold){.port = port, .route = *route, .sockets = {client, server}};
    snprintf(hold->host, sizeof hold->host, "%s", host);
    union route_address *peer = hold->route.addresses;
    if (!route->upstream && getpeername(server, &peer->any, &(socklen_t){sizeof *peer}) == 0)
        hold->route.count = 1;
    pthread_t thread;
    pthread_mutex_lock(&live.lock);
    if (!live.is_watching && pthread_create(&thread, NULL, watch_holds, NULL) == 0) {
        pthread_detach(thread);
        live.is_watching = true;
    }
    if (live.is_watching)
        DL_APPEND(live.holds, hold);
    else
        free(steal_pointer(&hold));
    pthread_mutex_unlock(&live.lock);
    return hold;
}

void route_release(struct route_hold *hold)
{
    if (!hold)
        return;
    pthread_mutex_lock(&live.lock);
    DL_DELETE(live.holds, hold);
    pthread_mutex_unlock(&live.lock);
    bool is_cut = hold->is_cut;
    struct host_text target = host_entry(hold->host, hold->port);
    free(hold);
    if (is_cut && live.report_cut)
        live.report_cut(target.text, "the connection was cut: the network list has lost this host",
                        "");
}
