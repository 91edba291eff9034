/* A server's address and certificate. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"

/*
 * Listens on "HOST:PORT" or "[IPV6]:PORT", and returns the socket. Port 0 picks a free one.
 * Without `encrypted`, only a loopback address is accepted.
 */
must_check int listen_open(const char *address, bool encrypted, struct error *err);
/* The socket's "HOST:PORT", which the caller frees; or NULL. */
char *listen_describe(int socket);

/* From PEM files: a certificate with its chain, and a key without a passphrase. */
SSL_CTX *listen_tls(const char *certificate, const char *key, struct error *err);
