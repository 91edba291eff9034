#include "sandbox/caller_variables.h"

static const char *const names[] = {
    SSH_AGENT_VARIABLE,
    /* OpenSSL, and the libraries that follow it */
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    /* Clients and runtimes */
    "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "NODE_EXTRA_CA_CERTS", "DENO_CERT",
    "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE",
    /* Package managers */
    "PIP_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT",
    "COMPOSER_CAFILE", "HEX_CACERTS_PATH"};

void caller_variables_collect(struct launch_spec *spec, struct launch_list *list)
{
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            launch_spec_printf(spec, list, "%s=%s", names[i], value);
    }
}
