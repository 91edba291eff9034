/* The hub's routes, and who may use each. Nothing is served that this table does not grant. */
#pragma once

#include "hub/hub.h"

enum route_access {
    ROUTE_PUBLIC,
    ROUTE_METRICS, /* public unless the hub has a token for them */
    ROUTE_CLIENT,
    ROUTE_ANY_CLIENT, /* a revoked one too */
    ROUTE_RUNNER,     /* the one in the path, in its current epoch */
    ROUTE_ANY_EPOCH,  /* the same, but the handler checks the epoch */
    ROUTE_JOIN,       /* whoever has the join token */
};

struct hub_route {
    const char *method; /* NULL ends the table */
    const char *path;   /* may hold one "{id}", which stands for a name */
    enum route_access access;
    size_t body_limit;
    void (*serve)(const struct hub_call *call);
};

extern const struct hub_route hub_routes[];

/* For struct http_settings; the context is the hub. */
void routes_on_head(void *context, struct exchange *exchange);
void routes_on_body(void *context, struct exchange *exchange, const char *body, size_t length);

void metrics_serve_health(const struct hub_call *call);
void metrics_serve(const struct hub_call *call); /* in the text format of Prometheus */
void requests_serve(const struct hub_call *call);
void requests_serve_runners(const struct hub_call *call);
void reports_serve_admit(const struct hub_call *call);
void reports_serve_result(const struct hub_call *call);
void reports_serve_event(const struct hub_call *call);
void reports_serve_tool(const struct hub_call *call);
