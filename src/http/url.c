#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "http/client.h"

static void release_text(char **text)
{
    curl_free(*text);
}

#define autocurl AUTO(release_text)

static char *part_of(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    return curl_url_get(url, part, &text, 0) == CURLUE_OK ? text : NULL;
}

static bool has_part(CURLU *url, CURLUPart part)
{
    autocurl char *text = part_of(url, part);
    return text;
}

/* libcurl answers for "localhost" itself, whatever the resolver would say. */
static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static const char *fault_of(CURLU *url)
{
    autocurl char *scheme = part_of(url, CURLUPART_SCHEME);
    autocurl char *host = part_of(url, CURLUPART_HOST);
    if (!scheme || !host || (strcmp(scheme, "https") != 0 && strcmp(scheme, "http") != 0))
        return "must look like https://HOST[:PORT]";
    if (has_part(url, CURLUPART_USER) || has_part(url, CURLUPART_PASSWORD))
        return "must hold no user name or password";
    if (has_part(url, CURLUPART_QUERY) || has_part(url, CURLUPART_FRAGMENT))
        return "must hold no ? or #";
    if (strcmp(scheme, "http") == 0 && !is_loopback(host))
        return "must start with https:// unless its host is a loopback address";
    return NULL;
}

char *http_check_url(const char *text, struct error *err)
{
    CURLU *url = curl_url();
    bool parsed = url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    const char *fault = parsed ? fault_of(url) : "must look like https://HOST[:PORT]";
    autocurl char *normal = fault ? NULL : part_of(url, CURLUPART_URL);
    curl_url_cleanup(url);
    char *copy = normal ? strndup(normal, strlen(normal) - text_ends_with(normal, "/")) : NULL;
    if (!copy)
        error_set(err, EINVAL, "the hub's URL %s", fault ? fault : "does not fit in memory");
    return copy;
}
