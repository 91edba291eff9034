#include <string.h>

#include "cli/remote/hub_api.h"
#include "cli/remote/remote.h"
#include "ipc/hub_protocol.h"

static void print_row(const json_t *item, int width)
{
    const json_t *profiles = json_object_get(item, "profiles");
    autobuffer struct buffer row = {0};
    buffer_printf(&row, "%-*s  %-8s  %8lld  %s", width, protocol_text(item, "runner"),
                  protocol_text(item, "state"), (long long)json_get_integer(item, "commands"),
                  json_array_size(profiles) ? "" : "-");
    for (size_t i = 0; i < json_array_size(profiles); i++) {
        const char *name = json_string_value(json_array_get(profiles, i));
        buffer_printf(&row, "%s%s", i ? " " : "", name ? name : "?");
    }
    autofree char *safe = row.failed ? NULL : text_escape(row.data);
    puts(safe ? safe : "?");
}

int remote_hub_runners(const struct arguments *args)
{
    autohub struct hub_api api = {0};
    struct error err;
    if (hub_api_open(&api, &err) < 0 || hub_api_call(&api, "/api/v1/runners", NULL, &err) < 0)
        return command_fail(&err);
    if (arguments_get(args, "json")) {
        hub_api_print(api.body);
        return 0;
    }
    const json_t *items = json_object_get(api.body, "items");
    size_t width = strlen("RUNNER");
    for (size_t i = 0; i < json_array_size(items); i++) {
        size_t length = strnlen(protocol_text(json_array_get(items, i), "runner"), NAME_LIMIT);
        width = length > width ? length : width;
    }
    printf("%-*s  STATE     COMMANDS  PROFILES\n", (int)width, "RUNNER");
    for (size_t i = 0; i < json_array_size(items); i++)
        print_row(json_array_get(items, i), (int)width);
    return 0;
}
