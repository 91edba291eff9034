#include "ipc/host_list.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"

#define FOLDER "network"
#define FILE_NAME "list"
#define AT " at "

enum {
    SIZE_LIMIT = 16 << 20
};

static char *folder_of(const char *tmp)
{
    autofree char *outer = path_parent(tmp);
    return outer ? path_join(outer, FOLDER) : NULL;
}

static void put_strings(struct buffer *out, struct policy_strings strings)
{
    wire_put_number(out, strings.count);
    for (size_t i = 0; i < strings.count; i++)
        wire_put_text(out, strings.items[i]);
}

int host_list_write(const char *tmp, const struct host_list *list)
{
    autofree char *folder = folder_of(tmp);
    autofree char *path = folder ? path_join(folder, FILE_NAME) : NULL;
    if (!path)
        return -ENOMEM;
    /* Root's proxy reads it as nobody. The folder around it keeps other users out. */
    if (mkdir(folder, 0700) == 0 ? chmod(folder, 0711) < 0 : errno != EEXIST)
        return -errno;
    autobuffer struct buffer bytes = {0}, before = {0};
    wire_put_number(&bytes, list->builtin);
    wire_put_number(&bytes, list->network.mode);
    wire_put_number(&bytes, list->network.asks);
    put_strings(&bytes, list->network.hosts);
    put_strings(&bytes, list->network.addresses);
    put_strings(&bytes, list->network.quiet);
    put_strings(&bytes, list->rejected);
    if (!bytes.failed && file_read(AT_FDCWD, path, SIZE_LIMIT, &before) == 0 &&
        before.length == bytes.length && memcmp(before.data, bytes.data, bytes.length) == 0)
        return 0;
    int result = bytes.failed ? -ENOMEM : file_replace(path, bytes.data, bytes.length, 0644, false);
    if (result < 0)
        unlink(path);
    return result;
}

int host_list_open(const char *tmp)
{
    autofree char *folder = folder_of(tmp);
    int dir = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return dir < 0 ? -errno : dir;
}

static void take_strings(struct wire *in, struct policy_strings *strings)
{
    size_t count = wire_count(in);
    const char **items = calloc(count + 1, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] = wire_text(in);
    in->failed |= !items;
    *strings = (struct policy_strings){items, count};
}

void host_list_read(int dir, struct host_list *list)
{
    bool is_read = file_read(dir, FILE_NAME, SIZE_LIMIT, &list->bytes) == 0;
    struct wire in = {list->bytes.data, list->bytes.length, !is_read};
    list->builtin = wire_number(&in);
    list->network.mode = (enum network_mode)wire_number(&in);
    list->network.asks = wire_number(&in);
    take_strings(&in, &list->network.hosts);
    take_strings(&in, &list->network.addresses);
    take_strings(&in, &list->network.quiet);
    take_strings(&in, &list->rejected);
    if (in.failed)
        host_list_free(list);
}

void host_list_free(struct host_list *list)
{
    free((void *)list->network.hosts.items);
    free((void *)list->network.addresses.items);
    free((void *)list->network.quiet.items);
    free((void *)list->rejected.items);
    buffer_free(&list->bytes);
    *list = (struct host_list){0};
}

bool host_request_parse(const char *text, struct host_request *request)
{
    const char *at = strstr(text, AT);
    autofree char *host = strndup(text, at ? (size_t)(at - text) : SIZE_MAX);
    struct host_pattern address = {0};
    if (!host || host_pattern_parse(host, &request->to, NULL) < 0 || request->to.subdomains ||
        (at && (host_pattern_parse(at + strlen(AT), &address, NULL) < 0 || !address.is_address ||
                address.port)))
        return false;
    snprintf(request->address, sizeof request->address, "%.45s", address.host);
    return true;
}

struct host_text host_entry(const char *host, uint16_t port)
{
    struct host_text out;
    bool is_v6 = strchr(host, ':') && *host != '[';
    int length = snprintf(out.text, sizeof out.text, is_v6 ? "[%.255s]" : "%.255s", host);
    if (port)
        snprintf(out.text + length, sizeof out.text - (size_t)length, ":%u", port);
    return out;
}

struct host_text host_request_text(const struct host_request *request)
{
    struct host_text out = host_entry(request->to.host, request->to.port);
    size_t length = strlen(out.text);
    if (*request->address)
        snprintf(out.text + length, sizeof out.text - length, AT "%s", request->address);
    return out;
}

bool host_list_has_address(const struct policy_network *network, const char *host, uint16_t port,
                           const char *address)
{
    struct host_request each;
    for (size_t i = 0; i < network->addresses.count; i++)
        if (host_request_parse(network->addresses.items[i], &each) &&
            host_pattern_matches(&each.to, host, port) && strcmp(each.address, address) == 0)
            return true;
    return network_admits(network, address, port);
}

/* A name that is only looked up is quiet if any of its ports is. */
static bool is_quiet(struct policy_strings quiet, const struct host_pattern *to)
{
    struct host_pattern pattern;
    for (size_t i = 0; i < quiet.count; i++)
        if (host_pattern_parse(quiet.items[i], &pattern, NULL) == 0 &&
            host_pattern_matches(&pattern, to->host, to->port ?: pattern.port))
            return true;
    return false;
}

static bool is_rejected(const struct host_list *list, const struct host_request *request)
{
    bool is_listed = network_admits(&list->network, request->to.host, request->to.port);
    struct host_request each;
    for (size_t i = 0; i < list->rejected.count; i++)
        if (host_request_parse(list->rejected.items[i], &each) &&
            host_pattern_matches(&each.to, request->to.host, request->to.port) &&
            (!is_listed || strcmp(each.address, request->address) == 0))
            return true;
    return false;
}

enum host_verdict host_list_judge(const struct host_list *list, const struct host_request *request)
{
    const struct policy_network *network = &list->network;
    if (network_admits(network, request->to.host, request->to.port) &&
        (!*request->address ||
         host_list_has_address(network, request->to.host, request->to.port, request->address)))
        return HOST_ADMITTED;
    if (is_quiet(network->quiet, &request->to))
        return HOST_QUIET;
    if (is_rejected(list, request))
        return HOST_REJECTED;
    return network->asks ? HOST_ASK : HOST_UNLISTED;
}
