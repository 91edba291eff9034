#include "http/trust.h"

#include <stdlib.h>
#include <unistd.h>

bool http_trust_environment(CURL *curl)
{
    const char *file = getenv("SSL_CERT_FILE"), *dir = getenv("SSL_CERT_DIR");
    if (dir && *dir && curl_easy_setopt(curl, CURLOPT_CAPATH, dir) != CURLE_OK)
        return false;
    if (file && *file)
        return curl_easy_setopt(curl, CURLOPT_CAINFO, file) == CURLE_OK;
    /* In an image without the system's bundle, libcurl would fail before it tried the directory. */
    const char *bundle = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (dir && *dir && bundle && access(bundle, R_OK) < 0)
        return curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) == CURLE_OK;
    return true;
}
