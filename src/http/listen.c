#include "http/listen.h"

#include <netdb.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    return address->sa_family == AF_INET6 &&
           IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static int resolve(const char *address, struct addrinfo **found, struct error *err)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || colon == address || number_parse(colon + 1, 10, 65535, &port) < 0)
        return error_set(err, EINVAL, "cannot listen on \"%s\": write HOST:PORT, as in %s", address,
                         "127.0.0.1:8470");
    size_t brackets = address[0] == '[' && colon[-1] == ']';
    autofree char *host = strndup(address + brackets, (size_t)(colon - address) - 2 * brackets);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int result = host ? getaddrinfo(host, colon + 1, &hints, found) : EAI_MEMORY;
    return result ? error_set(err, EINVAL, "cannot listen on %s: %s", address, gai_strerror(result))
                  : 0;
}

static int listen_at(const struct addrinfo *at)
{
    autoclose int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, at->ai_addr, at->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return steal_fd(&fd);
}

int listen_open(const char *address, bool encrypted, struct error *err)
{
    struct addrinfo *found = NULL;
    int fd = resolve(address, &found, err);
    if (fd < 0)
        return fd;
    if (!encrypted && !is_loopback(found->ai_addr))
        fd = error_set(err, EPERM, "%s is not a loopback address, so it needs --cert and --key",
                       address);
    else if ((fd = listen_at(found)) < 0)
        error_system(err, fd, "cannot listen on %s", address);
    freeaddrinfo(found);
    return fd;
}

char *listen_describe(int socket)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(socket, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return NULL;
    return text_format(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static SSL_CTX *give_up(SSL_CTX *tls, const char *what, const char *file, struct error *err)
{
    unsigned long cause = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(cause) ? strerror(ERR_GET_REASON(cause)) : ERR_reason_error_string(cause);
    error_set(err, EINVAL, "cannot use %s as %s: %s", file, what,
              reason ? reason : "unknown cause");
    SSL_CTX_free(tls);
    return NULL;
}

SSL_CTX *listen_tls(const char *certificate, const char *key, struct error *err)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION) ||
        !SSL_CTX_use_certificate_chain_file(tls, certificate))
        return give_up(tls, "a PEM certificate", certificate, err);
    /* An empty passphrase, so that OpenSSL does not ask a service for one. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    if (!SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(tls))
        return give_up(tls, "the certificate's PEM key, without a passphrase", key, err);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    /* A held poll then costs no record buffers. */
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    return tls;
}
