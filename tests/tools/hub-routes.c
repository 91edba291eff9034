/* Prints the hub's routes and operations as JSON, for a test to hold against the OpenAPI file. */
#include "hub/routes.h"

int main(void)
{
    static const char *const schemes[] = {
        [ROUTE_PUBLIC] = NULL,       [ROUTE_CLIENT] = "client",    [ROUTE_ANY_CLIENT] = "client",
        [ROUTE_RUNNER] = "runner",   [ROUTE_ANY_EPOCH] = "runner", [ROUTE_JOIN] = "join",
        [ROUTE_METRICS] = "metrics",
    };
    json_t *routes = json_array(), *operations = json_array();
    for (const struct hub_route *route = hub_routes; route->method; route++)
        json_array_append_new(routes,
                              json_pack("[s,s,s?,I]", route->method, route->path,
                                        schemes[route->access], (json_int_t)route->body_limit));
    for (const struct remote_operation *each = protocol_operations; each->name; each++)
        json_array_append_new(operations, json_string(each->name));
    autojson json_t *all = json_pack("{s:o,s:o}", "routes", routes, "operations", operations);
    return json_dumpf(all, stdout, 0) != 0;
}
