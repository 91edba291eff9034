#include "http/client.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <utlist.h>

#include "base/text.h"
#include "http/head.h"
#include "http/loop.h"
#include "http/trust.h"

enum {
    ANSWER_LIMIT = 128 << 20
};

struct http_client {
    struct event_base *base;
    struct http_target target;
    CURLM *multi;
    struct event *timer;
    struct http_transfer *transfers;
    struct watch {
        struct watch *prev, *next;
        struct event *event;
    } * watches;
};

struct http_transfer {
    struct http_transfer *prev, *next;
    struct http_client *client;
    struct http_transfer **slot;
    struct http_request request;
    CURL *easy;
    struct curl_slist *headers;
    struct event *stalled;
    curl_off_t moved;
    struct buffer sent, received;
    struct http_answer answer;
    char failure[CURL_ERROR_SIZE];
};

void http_transfer_cancel(struct http_transfer **slot)
{
    struct http_transfer *transfer = steal_pointer(slot);
    if (!transfer)
        return;
    DL_DELETE(transfer->client->transfers, transfer);
    if (transfer->easy)
        curl_multi_remove_handle(transfer->client->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    loop_drop(&transfer->stalled);
    buffer_free(&transfer->sent);
    buffer_free(&transfer->received);
    free(transfer);
}

/* `failure` is NULL if the whole answer came. */
static void finish(struct http_transfer *transfer, const char *failure)
{
    char cause[CURL_ERROR_SIZE];
    snprintf(cause, sizeof cause, "%s", failure ? failure : "");
    struct http_request request = transfer->request;
    autobuffer struct buffer body = transfer->received;
    transfer->received = (struct buffer){0};
    struct http_answer answer = {failure ? 0 : transfer->answer.status, cause, body.data,
                                 body.length, transfer->answer.last_event_id};
    http_transfer_cancel(transfer->slot);
    request.done(request.context, &answer);
}

static void drive(struct http_client *client, curl_socket_t socket, int flags)
{
    int count;
    curl_multi_socket_action(client->multi, socket, flags, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        char *private = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        struct http_transfer *transfer = (void *)private;
        CURLcode result = message->data.result;
        const char *cause = transfer->failure[0] ? transfer->failure : curl_easy_strerror(result);
        finish(transfer, result == CURLE_OK ? NULL : cause);
    }
}

static void on_socket_ready(int fd, short what, void *client)
{
    drive(client, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void drop_watch(struct http_client *client, struct watch *watch)
{
    DL_DELETE(client->watches, watch);
    loop_drop(&watch->event);
    free(watch);
}

static int on_socket_change(CURL *easy UNUSED, curl_socket_t fd, int wanted, void *context,
                            void *known)
{
    struct http_client *client = context;
    if (known)
        drop_watch(client, known);
    struct watch *watch = wanted == CURL_POLL_REMOVE ? NULL : calloc(1, sizeof *watch);
    curl_multi_assign(client->multi, fd, watch);
    if (!watch)
        return 0; /* out of memory shows as a stall; -1 would end the client for good */
    DL_APPEND(client->watches, watch);
    short what = (short)((wanted & CURL_POLL_IN ? EV_READ : 0) |
                         (wanted & CURL_POLL_OUT ? EV_WRITE : 0) | EV_PERSIST);
    if ((watch->event = event_new(client->base, fd, what, on_socket_ready, client)))
        event_add(watch->event, NULL);
    return 0;
}

static int on_timer_change(CURLM *multi UNUSED, long milliseconds, void *context)
{
    struct http_client *client = context;
    if (milliseconds < 0)
        event_del(client->timer);
    else
        loop_arm(client->timer, milliseconds);
    return 0;
}

static size_t on_header(const char *line, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    if (line[0] != '\r' && line[0] != '\n')
        return size * count;
    long status = 0;
    struct curl_header *header;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    transfer->answer.status = (int)status;
    if (curl_easy_header(transfer->easy, "x-last-event-id", 0, CURLH_HEADER, -1, &header) == 0)
        http_parse_number(header->value, &transfer->answer.last_event_id);
    if (status == 200 && transfer->request.piece)
        transfer->request.piece(transfer->request.context, &transfer->answer);
    return size * count;
}

static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    if (transfer->answer.status == 200 && transfer->request.piece) {
        transfer->answer.body = data;
        transfer->answer.length = size * count;
        transfer->request.piece(transfer->request.context, &transfer->answer);
    } else {
        buffer_append(&transfer->received, data, size * count);
    }
    return transfer->received.failed || transfer->received.length > ANSWER_LIMIT ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get UNUSED, curl_off_t got,
                       curl_off_t to_send UNUSED, curl_off_t sent)
{
    struct http_transfer *transfer = context;
    if (got + sent != transfer->moved && transfer->request.timeout_ms)
        loop_arm(transfer->stalled, transfer->request.timeout_ms);
    transfer->moved = got + sent;
    return 0;
}

static void on_stalled(int fd UNUSED, short what UNUSED, void *transfer)
{
    finish(transfer, "no answer came in time");
}

/* libcurl leaves its sockets open across exec, and a runner starts the workspace. */
static int prepare_socket(void *context UNUSED, curl_socket_t fd, curlsocktype purpose UNUSED)
{
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

static bool add_header(struct http_transfer *transfer, const char *line)
{
    struct curl_slist *longer = line ? curl_slist_append(transfer->headers, line) : NULL;
    if (longer)
        transfer->headers = longer;
    return longer;
}

static bool add_headers(struct http_transfer *transfer, const struct http_request *request)
{
    const char *token = request->token ?: transfer->client->target.token;
    autofree char *bearer = token ? text_format("Authorization: Bearer %s", token) : NULL;
    const char *type = request->binary ? "Content-Type: application/octet-stream"
                                       : "Content-Type: application/json";
    bool added =
        (!token || add_header(transfer, bearer)) && (!request->body || add_header(transfer, type));
    for (const char *const *line = request->headers; added && line && *line; line++)
        added = add_header(transfer, *line);
    return added;
}

#define SET(option, value) (curl_easy_setopt(easy, CURLOPT_##option, value) == CURLE_OK)

static bool set_target(CURL *easy, const struct http_target *target, const char *path)
{
    autofree char *url = text_format("%s%s", target->url, path);
    /* Plain HTTP is for loopback; a proxy from the environment would take the token elsewhere. */
    bool plain = text_starts_with(target->url, "http:");
    return url && SET(URL, url) && (!plain || SET(PROXY, "")) &&
           SET(SUPPRESS_CONNECT_HEADERS, 1L) && SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) && SET(TCP_KEEPALIVE, 1L) &&
           SET(CONNECTTIMEOUT, 30L) && SET(USERAGENT, "sbxfs/" PACKAGE_VERSION) &&
           (target->ca ? SET(CAINFO, target->ca) && SET(CAPATH, NULL)
                       : http_trust_environment(easy)) &&
           SET(SOCKOPTFUNCTION, prepare_socket) && SET(UNIX_SOCKET_PATH, target->socket);
}

static bool set_request(struct http_transfer *transfer, const struct http_request *request)
{
    CURL *easy = transfer->easy;
    return set_target(easy, &transfer->client->target, request->path) &&
           add_headers(transfer, request) && SET(HTTPHEADER, transfer->headers) &&
           (!request->body || (SET(POSTFIELDSIZE_LARGE, (curl_off_t)transfer->sent.length) &&
                               SET(POSTFIELDS, transfer->sent.data ? transfer->sent.data : ""))) &&
           SET(PRIVATE, transfer) && SET(ERRORBUFFER, transfer->failure) && SET(NOSIGNAL, 1L) &&
           SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, transfer) &&
           SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, transfer) && SET(NOPROGRESS, 0L) &&
           SET(XFERINFOFUNCTION, on_progress) && SET(XFERINFODATA, transfer);
}

int http_transfer_start(struct http_client *client, const struct http_request *request,
                        struct http_transfer **slot)
{
    struct http_transfer *transfer = *slot = malloc(sizeof *transfer);
    if (!transfer)
        return -ENOMEM;
    *transfer = (struct http_transfer){.client = client,
                                       .slot = slot,
                                       .request = *request,
                                       .easy = curl_easy_init(),
                                       .stalled = evtimer_new(client->base, on_stalled, transfer)};
    DL_APPEND(client->transfers, transfer);
    if (request->body) {
        transfer->sent = *request->body;
        *request->body = (struct buffer){0};
    }
    if (!transfer->easy || !transfer->stalled || transfer->sent.failed ||
        !set_request(transfer, request) ||
        curl_multi_add_handle(client->multi, transfer->easy) != CURLM_OK) {
        http_transfer_cancel(slot);
        return -ENOMEM;
    }
    if (request->timeout_ms)
        loop_arm(transfer->stalled, request->timeout_ms);
    return 0;
}

struct http_client *http_client_new(struct event_base *base, const struct http_target *target,
                                    struct error *err)
{
    struct http_client *client = calloc(1, sizeof *client);
    if (client && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        *client = (struct http_client){base, *target, curl_multi_init(),
                                       evtimer_new(base, on_socket_ready, client)};
    if (!client || !client->multi || !client->timer) {
        error_set(err, ENOMEM, "cannot set up libcurl");
        http_client_free(client);
        return NULL;
    }
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 16L);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    while (client->transfers)
        http_transfer_cancel(client->transfers->slot);
    curl_multi_cleanup(client->multi);
    while (client->watches)
        drop_watch(client, client->watches);
    loop_drop(&client->timer);
    free(client);
}
