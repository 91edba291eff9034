/* The hub that `hub send` and `hub runners` talk to: $SBXFS_HUB_URL, else this user's own. */
#pragma once

#include <dirent.h>

#include "base/json.h"
#include "http/client.h"

struct dial {
    struct event_base *base;
    struct http_client *http;
    char *url, *dir;
    DIR *folder;
    char socket[48];

    struct transfer *transfer;
    json_t *body;
    uint64_t last_event_id;
    struct error failure;
};

/* Start from `= {0}`. */
must_check int dial_open(struct dial *dial, struct error *err);
void dial_close(struct dial *dial);
#define autodial __attribute__((cleanup(dial_close)))

/* A GET, or a POST of `body`, which it empties. Returns when dial->body is the answer of a 200. */
must_check int dial_call(struct dial *dial, const char *path, struct buffer *body,
                         struct error *err);
/* Fills `err` from an answer that is no success. */
int dial_explain(const struct http_answer *answer, struct error *err);
/* Prints one line of JSON, with nothing in it that a terminal would obey. */
void dial_print(const json_t *value);
