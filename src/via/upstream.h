/* The one server that gets the key, and the connections to it. Any thread may call. */
#pragma once

#include <curl/curl.h>

#include "via/mask.h"
#include "via/request.h"

struct upstream {
    char *origin;     /* the URL without its path */
    char *key_header; /* NAME: VALUE, with the key in it */
    struct via_rules rules;
    struct via_mask mask;
    struct buffer authorities; /* in PEM; empty for the system's */
    struct error fault;        /* if `number` is set, why no request can be sent */
};

/* Reads the files that the certificate variables name. A failure becomes the `fault`. */
void upstream_read_authorities(struct upstream *upstream);

/*
 * A transfer of `request` that lacks only its callbacks, or NULL. The caller frees *headers after
 * it, on failure too.
 */
CURL *upstream_prepare(const struct upstream *upstream, const struct via_request *request,
                       struct curl_slist **headers);
/* Why a transfer failed. Unlike libcurl's own message, it never quotes the URL of a proxy. */
const char *upstream_explain(CURLcode code);

/* A multi handle for one transfer, or NULL. It may still have an earlier transfer's connection. */
CURLM *upstream_borrow(void);
/* Accepts NULL. Unless `reusable`, its connection is closed. */
void upstream_return(CURLM *multi, bool reusable);
