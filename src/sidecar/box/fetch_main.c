/* sbxfs-fetch: downloads one URL under a session's network list. See fetch.h. */
#include <curl/curl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/number.h"
#include "base/wire.h"
#include "http/trust.h"
#include "proxy/route.h"
#include "sidecar/box/fetch.h"

enum {
    INPUT_MAX = 128 << 20,
    REDIRECTS_MAX = 5,
    CONNECT_SECONDS = 15,
    STALL_SECONDS = 30,
    TOTAL_SECONDS = 600,
};

struct fetch_transfer {
    CURL *curl;
    const struct policy_network *network;
    uint64_t limit;
    struct proxy_route route;
    struct fetch_report report;
};

static void fail(struct fetch_transfer *transfer, enum fetch_outcome outcome, const char *message)
{
    transfer->report.outcome = outcome;
    snprintf(transfer->report.message, sizeof transfer->report.message, "%.500s", message);
}

static long status_of(const struct fetch_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct fetch_transfer *transfer = context;
    size_t length = size * count;
    if (status_of(transfer) / 100 != 2)
        return 0; /* the body of a redirect or an error is of no use */
    curl_off_t announced = -1;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    transfer->report.size += length;
    if (announced > 0 && (uint64_t)announced > transfer->limit)
        transfer->report.size = (uint64_t)announced;
    if (transfer->report.size > transfer->limit) {
        fail(transfer, FETCH_TOO_LARGE, "it is too large");
        return 0;
    }
    int result = file_write_all(STDOUT_FILENO, data, length);
    if (result < 0)
        fail(transfer, FETCH_FAILED, strerror(-result));
    return result < 0 ? 0 : length;
}

/* libcurl is told the checked addresses, but it has names of its own, such as *.localhost. */
static curl_socket_t on_socket(void *context, curlsocktype purpose UNUSED,
                               struct curl_sockaddr *target)
{
    const struct proxy_route *route = context;
    union route_address address = {0};
    if (target->addrlen <= sizeof address)
        memcpy(&address, (char *)target + offsetof(struct curl_sockaddr, addr), target->addrlen);
    bool checked = route->upstream;
    for (size_t i = 0; i < route->count; i++)
        checked |= strcmp(route_address_text(&address).text,
                          route_address_text(&route->addresses[i]).text) == 0;
    return checked ? socket(target->family, target->socktype, target->protocol) : CURL_SOCKET_BAD;
}

/* Gives up when the sidecar has gone, which shows as an error on the pipe to it. */
static int on_progress(void *context UNUSED, curl_off_t a UNUSED, curl_off_t b UNUSED,
                       curl_off_t c UNUSED, curl_off_t d UNUSED)
{
    return poll(&(struct pollfd){.fd = FETCH_REPORT_FD}, 1, 0) > 0;
}

static struct curl_slist *pin_addresses(const struct fetch_transfer *transfer)
{
    const struct proxy_route *route = &transfer->route;
    if (route->upstream || transfer->report.host[0] == '[')
        return NULL;
    autobuffer struct buffer entry = {0};
    buffer_puts(&entry, transfer->report.host);
    for (size_t i = 0; i < route->count; i++) {
        bool v6 = route->addresses[i].any.sa_family == AF_INET6;
        buffer_printf(&entry, "%c%s%s%s", i ? ',' : ':', v6 ? "[" : "",
                      route_address_text(&route->addresses[i]).text, v6 ? "]" : "");
    }
    return entry.failed ? NULL : curl_slist_append(NULL, entry.data);
}

static void set_options(struct fetch_transfer *transfer, CURLU *url, struct curl_slist *pinned)
{
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_CURLU, url);
    curl_easy_setopt(curl, CURLOPT_RESOLVE, pinned);
    curl_easy_setopt(curl, CURLOPT_PROXY, transfer->route.upstream ? transfer->route.upstream : "");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TOTAL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, on_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &transfer->route);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    http_trust_environment(curl);
}

/* The host that is checked is the one that libcurl's own parser found. */
static bool check_url(struct fetch_transfer *transfer, CURLU *url, const char *text)
{
    char *scheme = NULL, *host = NULL, *port = NULL;
    struct error err;
    int result = error_set(&err, EINVAL, "it is not a valid http or https URL");
    if (!curl_url_set(url, CURLUPART_URL, text, 0) &&
        !curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) &&
        !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
        !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
        number_parse_int(port) >= 0 &&
        (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0)) {
        snprintf(transfer->report.host, sizeof transfer->report.host, "%.255s:%.5s", host, port);
        result = route_find(transfer->network, host, (uint16_t)number_parse_int(port),
                            strcmp(scheme, "https") == 0, &transfer->route, &err);
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    if (result < 0)
        fail(transfer, result == -EACCES ? FETCH_REFUSED : FETCH_FAILED, err.message);
    return result == 0;
}

/* Returns where a redirect leads, for the caller to free; otherwise the report is final. */
static char *perform(struct fetch_transfer *transfer)
{
    CURLcode code = curl_easy_perform(transfer->curl);
    long status = status_of(transfer);
    char *next = NULL, text[64];
    struct curl_header *location;
    if (status / 100 == 3 &&
        !curl_easy_header(transfer->curl, "Location", 0, CURLH_HEADER, -1, &location))
        next = strdup(location->value);
    snprintf(text, sizeof text, "the server answered with status %ld", status);
    if (!next && !*transfer->report.message) {
        if (status && status / 100 != 2)
            fail(transfer, FETCH_FAILED, text);
        else if (code != CURLE_OK)
            fail(transfer, FETCH_FAILED, curl_easy_strerror(code));
        else
            transfer->report.outcome = FETCH_DONE;
    }
    return next;
}

/* Redirects are followed here, so that each one is checked as the first URL was. */
static void download(struct fetch_transfer *transfer, const char *first)
{
    CURLU *url = curl_url();
    autofree char *next = strdup(first);
    for (int hops = 0; url && next && hops <= REDIRECTS_MAX; hops++) {
        autofree char *text = steal_pointer(&next);
        if (!check_url(transfer, url, text) || !(transfer->curl = curl_easy_init()))
            break;
        struct curl_slist *pinned = pin_addresses(transfer);
        set_options(transfer, url, pinned);
        next = perform(transfer);
        curl_easy_cleanup(transfer->curl);
        curl_slist_free_all(pinned);
    }
    if (transfer->report.outcome != FETCH_DONE && !*transfer->report.message)
        fail(transfer, FETCH_FAILED,
             url && next ? "there are too many redirects" : "out of memory");
    curl_url_cleanup(url);
}

int main(void)
{
    autobuffer struct buffer input = {0};
    if (isatty(STDIN_FILENO) || file_read_all(STDIN_FILENO, INPUT_MAX, &input) < 0)
        buffer_free(&input);
    struct wire in = {input.data, input.length};
    struct policy_network network = {0};
    struct fetch_transfer transfer = {.network = &network};
    const char *url = wire_text(&in);
    transfer.limit = wire_number(&in);
    network.mode = (enum network_mode)wire_number(&in);
    network.hosts.count = wire_count(&in);
    autofree const char **hosts = calloc(network.hosts.count + 1, sizeof *hosts);
    for (size_t i = 0; hosts && i < network.hosts.count; i++)
        hosts[i] = wire_text(&in);
    network.hosts.items = hosts;
    if (in.failed || !hosts) {
        report("sbxfs-fetch is started by the sidecar, not by hand");
        return 2;
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || curl_global_init(CURL_GLOBAL_DEFAULT))
        return 1;
    download(&transfer, url);
    curl_global_cleanup();
    return file_write_all(FETCH_REPORT_FD, &transfer.report, sizeof transfer.report) < 0;
}
