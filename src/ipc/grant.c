#include "ipc/grant.h"

#include <string.h>

#include "base/base64.h"

json_t *grant_encode_path(const char *path)
{
    if (!path)
        return json_null();
    autobuffer struct buffer text = {0};
    base64_encode(&text, path, strlen(path));
    return text.failed ? NULL : json_string(text.data ? text.data : "");
}

char *grant_decode_path(const json_t *json)
{
    autobuffer struct buffer bytes = {0};
    struct error err;
    if (!json_is_string(json) ||
        base64_decode(&bytes, json_string_value(json), json_string_length(json), &err) < 0)
        return NULL;
    return buffer_steal(&bytes);
}

static json_t *encode_paths(struct policy_strings paths)
{
    autojson json_t *list = json_array();
    for (size_t i = 0; i < paths.count; i++)
        if (json_array_append_new(list, grant_encode_path(paths.items[i])) < 0)
            return NULL;
    return json_incref(list);
}

json_t *grant_encode(const struct grant *grant)
{
    autojson json_t *extras = json_array(), *hosts = json_array();
    int failed = 0;
    for (size_t i = 0; i < grant->extra_count; i++) {
        const struct daemon_extra *extra = &grant->extras[i];
        failed |= json_array_append_new(extras, json_pack("{so so sb}", "path",
                                                          grant_encode_path(extra->path), "source",
                                                          grant_encode_path(extra->source), "write",
                                                          extra->access == ACCESS_WRITE));
    }
    bool listed = grant->has_network && grant->network.mode == NETWORK_LIST;
    for (size_t i = 0; listed && i < grant->network.hosts.count; i++)
        failed |= json_array_append_new(hosts, json_text(grant->network.hosts.items[i]));
    if (failed)
        return NULL;
    json_t *network = listed               ? json_incref(hosts)
                      : grant->has_network ? json_boolean(grant->network.mode == NETWORK_HOST)
                                           : json_null();
    return json_pack(
        "{sO sb so sb so so so so so}", "extras", extras, "ask_net", grant->network.asks, "sockets",
        encode_paths(grant->sockets), "ssh_agent", grant->ssh_agent, "variables",
        grant->has_variables ? encode_paths(grant->variables) : json_null(), "publish",
        json_text_array(grant->publish.items, grant->publish.count), "network", network, "presets",
        json_text_array(grant->presets.items, grant->presets.count), "tmp",
        grant_encode_path(grant->tmp));
}

/* Returns a copy of `text` that lasts as long as the grant. */
static const char *keep(struct grant *grant, const char *text)
{
    json_t *string = text ? json_string_nocheck(text) : NULL;
    return json_array_append_new(grant->strings, string) == 0 ? json_string_value(string) : NULL;
}

static const char *keep_path(struct grant *grant, const json_t *object, const char *key)
{
    autofree char *path = grant_decode_path(json_object_get(object, key));
    return keep(grant, path);
}

static bool decode_extras(struct grant *grant, const json_t *list)
{
    struct daemon_extra *extras = calloc(json_array_size(list) + 1, sizeof *extras);
    grant->extras = extras;
    for (size_t i = 0; extras && i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        extras[i].access = json_get_bool(item, "write") ? ACCESS_WRITE : ACCESS_READ;
        if (!(extras[i].path = keep_path(grant, item, "path")) ||
            !(extras[i].source = keep_path(grant, item, "source")))
            return false;
        grant->extra_count++;
    }
    return extras != NULL;
}

static bool decode_strings(struct grant *grant, const json_t *list, struct policy_strings *out)
{
    const char **items = calloc(json_array_size(list) + 1, sizeof(char *));
    out->items = items;
    for (size_t i = 0; items && i < json_array_size(list); i++) {
        if (!(items[i] = keep(grant, json_string_value(json_array_get(list, i)))))
            return false;
        out->count++;
    }
    return items != NULL;
}

static bool decode_paths(struct grant *grant, const json_t *list, struct policy_strings *out)
{
    if (!decode_strings(grant, list, out))
        return false;
    for (const char **item = (const char **)out->items; *item; item++) {
        autofree char *path = grant_decode_path(json_array_get(list, (size_t)(item - out->items)));
        if (!(*item = keep(grant, path)))
            return false;
    }
    return true;
}

static bool decode_network(struct grant *grant, const json_t *network)
{
    grant->has_network = network && !json_is_null(network);
    grant->network.mode = json_is_array(network)  ? NETWORK_LIST
                          : json_is_true(network) ? NETWORK_HOST
                                                  : NETWORK_NONE;
    return decode_strings(grant, network, &grant->network.hosts);
}

int grant_decode(struct grant *grant, const json_t *json, struct error *err)
{
    *grant = (struct grant){.strings = json_array(),
                            .network.asks = json_get_bool(json, "ask_net"),
                            .ssh_agent = json_get_bool(json, "ssh_agent"),
                            .has_variables = json_is_array(json_object_get(json, "variables"))};
    bool has_tmp = json_is_string(json_object_get(json, "tmp"));
    if (!decode_extras(grant, json_object_get(json, "extras")) ||
        !decode_network(grant, json_object_get(json, "network")) ||
        !decode_strings(grant, json_object_get(json, "presets"), &grant->presets) ||
        !decode_strings(grant, json_object_get(json, "publish"), &grant->publish) ||
        !decode_paths(grant, json_object_get(json, "sockets"), &grant->sockets) ||
        !decode_paths(grant, json_object_get(json, "variables"), &grant->variables) ||
        (has_tmp && !(grant->tmp = keep_path(grant, json, "tmp"))))
        return error_code(err, "invalid_request", "cannot read the run's paths and network");
    return 0;
}

void grant_free(struct grant *grant)
{
    free((void *)grant->extras);
    free((void *)grant->network.hosts.items);
    free((void *)grant->presets.items);
    free((void *)grant->publish.items);
    free((void *)grant->sockets.items);
    free((void *)grant->variables.items);
    json_decref(grant->strings);
    *grant = (struct grant){0};
}
