/* The hub that `hub send` and `hub runners` talk to: $SBXFS_HUB_URL, else this user's own. */
#pragma once

#include "base/json.h"
#include "http/client.h"

struct hub_api {
    struct event_base *base;
    struct http_client *http;
    char *url;
    int dir_fd; /* open if `socket` is set */
    char socket[48];

    struct http_transfer *transfer;
    json_t *body;
    uint64_t last_event_id;
    struct error failure;
};

/* Start from `= {0}`. */
must_check int hub_api_open(struct hub_api *api, struct error *err);
void hub_api_close(struct hub_api *api);
#define autohub AUTO(hub_api_close)

/* A GET, or a POST of `body`, which it empties. Returns when api->body is the answer of a 200. */
must_check int hub_api_call(struct hub_api *api, const char *path, struct buffer *body,
                            struct error *err);
/* Fills `err` from an answer that is no success. */
int hub_api_explain(const struct http_answer *answer, struct error *err);
/* Prints one line of JSON, with nothing in it that a terminal would obey. */
void hub_api_print(const json_t *value);
