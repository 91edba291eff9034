#include "via/upstream.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"

enum {
    AUTHORITIES_MAX = 16 << 20,
    CONNECT_SECONDS = 30,
    IDLE_MAX = 8,
};

static struct {
    pthread_mutex_t lock;
    CURLM *handles[IDLE_MAX];
    size_t count;
} idle = {PTHREAD_MUTEX_INITIALIZER};

static bool is_secure(const struct upstream *upstream)
{
    return strncasecmp(upstream->origin, "https:", strlen("https:")) == 0;
}

static int add_authorities(struct buffer *all, const char *path)
{
    if (!path || !*path)
        return 0;
    autobuffer struct buffer text = {0};
    int result = file_read(AT_FDCWD, path, AUTHORITIES_MAX, &text);
    const char *pem = text.data ?: "";
    pem += text_starts_with(pem, "\xef\xbb\xbf") ? 3 : 0;
    /* The variables often name one large file, which each new connection has to parse. */
    if (result == 0 && *pem && !(all->length && memmem(all->data, all->length, pem, strlen(pem))))
        buffer_printf(all, "%s\n", pem);
    return all->failed ? -ENOMEM : result;
}

void upstream_read_authorities(struct upstream *upstream)
{
    static const char *const bundles[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"};
    struct buffer *all = &upstream->authorities;
    if (!is_secure(upstream))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        int result = add_authorities(all, getenv(bundles[i]));
        if (result < 0)
            error_fill_system(&upstream->fault, result, "cannot read the file that $%s names",
                              bundles[i]);
    }
    /* This one adds to the system's. Node, too, goes on without it. */
    bool has_bundle = all->length > 0;
    if (add_authorities(all, getenv("NODE_EXTRA_CA_CERTS")) == 0 && all->length && !has_bundle)
        add_authorities(all, curl_version_info(CURLVERSION_NOW)->cainfo);
}

static bool add_header(struct curl_slist **headers, const char *line)
{
    struct curl_slist *longer = line ? curl_slist_append(*headers, line) : NULL;
    *headers = longer ?: *headers;
    return longer != NULL;
}

/* To libcurl, "NAME;" is an empty header, and "NAME:" removes one that it would make up. */
static bool make_headers(const struct upstream *upstream, const struct via_request *request,
                         struct curl_slist **headers)
{
    const struct http_head *head = request->head;
    bool made = add_header(headers, upstream->key_header) && add_header(headers, "Expect:") &&
                (http_head_get(head, "accept") || add_header(headers, "Accept:"));
    for (size_t i = 0; made && i < head->header_count; i++) {
        const struct http_header *header = &head->headers[i];
        if (!via_request_passes(request, &upstream->rules, header))
            continue;
        autofree char *line =
            text_format("%s%s%s", header->name, *header->value ? ": " : ";", header->value);
        made = add_header(headers, line);
    }
    return made;
}

/* libcurl reads the proxy variables itself. In plain HTTP, a proxy would see the key. */
static bool set_transport(CURL *curl, const struct upstream *upstream)
{
    if (!is_secure(upstream))
        return !curl_easy_setopt(curl, CURLOPT_PROXY, "");
    struct curl_blob blob = {upstream->authorities.data, upstream->authorities.length,
                             CURL_BLOB_NOCOPY};
    const char *dir = getenv("SSL_CERT_DIR");
    /* Where the system's authorities are in a directory too, that spares parsing them all. */
    const char *system_dir = curl_version_info(CURLVERSION_NOW)->capath;
    if (!(dir && *dir) && system_dir && access(system_dir, X_OK) == 0)
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    return !curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           !curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) &&
           (!blob.len || (!curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob) &&
                          !curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &blob))) &&
           (!dir || !*dir || !curl_easy_setopt(curl, CURLOPT_CAPATH, dir));
}

static bool set_method(CURL *curl, const struct via_request *request)
{
    if (strcmp(request->head->method, "HEAD") == 0)
        return !curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_off_t size =
        request->body.framing.is_chunked ? -1 : (curl_off_t)request->body.framing.left;
    return !curl_easy_setopt(curl, CURLOPT_UPLOAD,
                             (long)(request->body.framing.has_length || size < 0)) &&
           !curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, size) &&
           !curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->head->method);
}

/*
 * The sandbox's bytes are no part of the URL that libcurl parses, which has the host. Asking for
 * "identity" also has libcurl unpack a reply that is compressed all the same.
 */
CURL *upstream_prepare(const struct upstream *upstream, const struct via_request *request,
                       struct curl_slist **headers)
{
    CURL *curl = curl_easy_init();
    if (curl && make_headers(upstream, request, headers) && set_transport(curl, upstream) &&
        set_method(curl, request) && !curl_easy_setopt(curl, CURLOPT_URL, upstream->origin) &&
        !curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, request->head->target) &&
        !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, *headers) &&
        !curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity") &&
        !curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
        !curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS) &&
        !curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L) &&
        !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L))
        return curl;
    curl_easy_cleanup(curl);
    return NULL;
}

const char *upstream_explain(CURLcode code)
{
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return "its certificate is not trusted, or is for another name; $SSL_CERT_FILE can name "
               "your own authority";
    if (code == CURLE_SSL_CACERT_BADFILE)
        return "the files that the certificate variables name hold no certificates in PEM";
    return curl_easy_strerror(code);
}

CURLM *upstream_borrow(void)
{
    pthread_mutex_lock(&idle.lock);
    CURLM *multi = idle.count ? idle.handles[--idle.count] : NULL;
    pthread_mutex_unlock(&idle.lock);
    return multi ?: curl_multi_init();
}

void upstream_return(CURLM *multi, bool reusable)
{
    pthread_mutex_lock(&idle.lock);
    if (multi && reusable && idle.count < IDLE_MAX)
        idle.handles[idle.count++] = steal_pointer(&multi);
    pthread_mutex_unlock(&idle.lock);
    if (multi)
        curl_multi_cleanup(multi);
}
