#include "policy/credential.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/parse/network.h"

#define ALPHANUMERIC "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    VALUE_LIMIT = 64 << 10,
};

const struct policy_credential *credential_find(const struct policy *policy,
                                                const struct policy_profile *profile,
                                                const char *name, struct error *err)
{
    bool listed = false;
    for (size_t i = 0; i < profile->credentials.count; i++)
        listed |= strcmp(profile->credentials.items[i], name) == 0;
    for (size_t i = 0; listed && i < policy->credential_count; i++)
        if (strcmp(policy->credentials[i].name, name) == 0)
            return &policy->credentials[i];
    error_fill(err, EACCES, "credential_forbidden",
               "profile %s does not list the credential %.100s", profile->name, name);
    return NULL;
}

static char *refuse(const struct policy_credential *credential, int number, const char *why,
                    struct error *err)
{
    error_fill(err, abs(number), "", "cannot read the %s%s of credential %s: %s",
               credential->file ? "file" : "variable ", credential->from_env ?: "",
               credential->name, why ? why : strerror(abs(number)));
    return NULL;
}

static int read_source(const struct policy_credential *credential, struct buffer *value)
{
    if (!credential->file) {
        buffer_puts(value, getenv(credential->from_env) ?: "");
        return value->failed ? -ENOMEM : value->length > VALUE_LIMIT ? -EFBIG : 0;
    }
    autoclose int fd = open(credential->file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? -errno : file_read_all(fd, VALUE_LIMIT, value);
}

char *credential_read(const struct policy_credential *credential, struct error *err)
{
    if (!credential->file && !getenv(credential->from_env))
        return refuse(credential, ENOENT, "it is not set", err);
    autobuffer struct buffer value = {0};
    int result = read_source(credential, &value);
    if (result < 0)
        return refuse(credential, result, result == -EFBIG ? "it is over 64 KiB" : NULL, err);
    if (value.length > 0 && memchr(value.data, '\0', value.length))
        return refuse(credential, EINVAL, "it holds a NUL byte; save it as UTF-8 text", err);
    if (value.length > 0 && text_starts_with(value.data, "\xef\xbb\xbf"))
        buffer_consume(&value, 3);
    while (value.length > 0 && strchr("\r\n", value.data[value.length - 1]))
        buffer_truncate(&value, value.length - 1);
    return value.length > 0 ? buffer_steal(&value) : refuse(credential, EINVAL, "it is empty", err);
}

static bool is_same(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") == 0;
}

bool credential_equal(const struct policy_credential *a, const struct policy_credential *b)
{
    return is_same(a->name, b->name) && is_same(a->file, b->file) &&
           is_same(a->from_env, b->from_env) && is_same(a->env, b->env) &&
           is_same(a->via.url, b->via.url) && is_same(a->via.header, b->via.header) &&
           is_same(a->via.url_env, b->via.url_env);
}

const char *credential_url_path(const char *url, size_t *length)
{
    const char *path = strchrnul(strchr(url, ':') + strlen("://"), '/');
    for (*length = strlen(path); *length && path[*length - 1] == '/';)
        --*length;
    return path;
}

/* libcurl answers for "localhost" itself, but would look up "localhost." or "127.0.0.1.". */
static bool is_loopback(const struct host_pattern *to, const char *authority)
{
    if (strstr(authority, ".:") || text_ends_with(authority, "."))
        return false;
    return to->is_address ? text_starts_with(to->host, "127.") || strcmp(to->host, "::1") == 0
                          : strcmp(to->host, "localhost") == 0;
}

int credential_check_url(const char *url, struct error *err)
{
    bool is_plain = strncasecmp(url, "http://", strlen("http://")) == 0;
    if (!is_plain && strncasecmp(url, "https://", strlen("https://")) != 0)
        return error_set(err, EINVAL, "the url must start with https://");
    if (strpbrk(url, "?#"))
        return error_set(err, EINVAL, "the url must hold no ? or #");
    size_t length;
    const char *start = strchr(url, ':') + strlen("://"), *path = credential_url_path(url, &length);
    autofree char *authority = strndup(start, (size_t)(path - start));
    struct host_pattern to;
    if (!authority || host_pattern_parse(authority, &to, NULL) < 0 || to.subdomains)
        return error_set(err, EINVAL, "the url must %s",
                         strchr(start, '@') ? "hold no user name or password"
                                            : "look like https://HOST[:PORT][/PATH]");
    if (is_plain && !is_loopback(&to, authority))
        return error_set(err, EINVAL,
                         "the url must start with https:// unless its host is a loopback address, "
                         "or the key would travel in the clear");
    if (path[strspn(path, ALPHANUMERIC "/-._~%!$&'()*+,;=:@")] || strstr(path, "/./") ||
        strstr(path, "/../") || text_ends_with(path, "/.") || text_ends_with(path, "/.."))
        return error_set(err, EINVAL,
                         "the url's path must be %%-encoded, and have no . or .. in it");
    return 0;
}

int credential_check_header(const char *header, struct error *err)
{
    static const char *const reserved[] = {
        "host:", "content-length:", "transfer-encoding:", "connection:", "accept-encoding:"};
    size_t length = strspn(header, ALPHANUMERIC "-_");
    const char *gap = strstr(header, "{}");
    bool is_line = true;
    for (const char *at = header; *at; at++)
        is_line &= *at >= ' ' && *at <= '~';
    if (!length || header[length] != ':' || !gap || strstr(gap + 1, "{}") || !is_line)
        return error_set(err, EINVAL,
                         "the header must be one line with one {} for the key, as in "
                         "\"authorization: Bearer {}\"");
    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        if (strncasecmp(header, reserved[i], strlen(reserved[i])) == 0)
            return error_set(err, EINVAL, "the header %.*s cannot carry a key", (int)length,
                             header);
    return 0;
}
