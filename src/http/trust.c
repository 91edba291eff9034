#include "http/trust.h"

#include <stdlib.h>

static bool set_from(CURL *curl, CURLoption option, const char *variable)
{
    const char *path = getenv(variable);
    return !path || !*path || curl_easy_setopt(curl, option, path) == CURLE_OK;
}

bool http_trust_environment(CURL *curl)
{
    return set_from(curl, CURLOPT_CAINFO, "SSL_CERT_FILE") &&
           set_from(curl, CURLOPT_CAPATH, "SSL_CERT_DIR");
}
