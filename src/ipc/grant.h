/* What one run has beyond its profile, as JSON that is exact for any bytes. It is also stored. */
#pragma once

#include "base/json.h"
#include "ipc/daemon_client.h"

struct grant {
    const struct daemon_extra *extras;
    size_t extra_count;
    bool has_network;
    struct policy_network network;
    struct policy_strings presets;
    struct policy_strings publish;
    struct policy_strings sockets;
    bool ssh_agent;
    bool has_variables;              /* it has a caller other than the sidecar */
    struct policy_strings variables; /* see sandbox/caller_variables.h */
    const char *tmp;                 /* or NULL */
    json_t *strings;                 /* what the members of a decoded grant point into */
};

json_t *grant_encode(const struct grant *grant);
/* A NULL `json` is the empty grant. Call grant_free() even after a failure. */
must_check int grant_decode(struct grant *grant, const json_t *json, struct error *err);
void grant_free(struct grant *grant);

/* Any bytes as base64 in a JSON string, and back. NULL is null; the caller frees the result. */
json_t *grant_encode_path(const char *path);
char *grant_decode_path(const json_t *json);
