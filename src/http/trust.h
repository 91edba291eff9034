/* Which certificate authorities libcurl trusts. Unlike OpenSSL, it reads no variable by itself. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/*
 * $SSL_CERT_FILE replaces the system's bundle, and $SSL_CERT_DIR the system's directory. False if
 * libcurl refuses one.
 */
bool http_trust_environment(CURL *curl);
