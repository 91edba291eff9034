#include "sandbox/credentials.h"

#include <string.h>

#include "ipc/grant.h"
#include "policy/credential.h"
#include "policy/preset.h"

static void put(struct launch_spec *spec, const struct policy_credential *credential,
                const char *value)
{
    const struct policy_via *via = &credential->via;
    const char *fields[CREDENTIAL_FIELDS] = {
        credential->name, credential->file, credential->from_env, credential->env,
        via->url,         via->header,      via->url_env,         value};
    for (size_t i = 0; i < CREDENTIAL_FIELDS; i++)
        launch_spec_add(spec, &spec->credentials, fields[i] ?: "");
}

struct launch_credential launch_credential_at(const struct launch_list *list, size_t index)
{
    const char *field[CREDENTIAL_FIELDS];
    for (size_t i = 0; i < CREDENTIAL_FIELDS; i++) {
        const char *text = list->items[index * CREDENTIAL_FIELDS + i];
        field[i] = *text ? text : NULL;
    }
    return (struct launch_credential){
        {field[0] ?: "", field[1], field[2], field[3] ?: "", {field[4], field[5], field[6]}},
        field[7]};
}

bool launch_credential_is_replaced(const struct launch_list *list, size_t index)
{
    const struct policy_credential own = launch_credential_at(list, index).credential;
    for (size_t i = index + 1; i < launch_credential_count(list); i++) {
        const struct launch_credential later = launch_credential_at(list, i);
        const char *url_env = later.credential.via.url_env;
        if (later.value && (strcmp(later.credential.name, own.name) == 0 ||
                            strcmp(later.credential.env, own.env) == 0 ||
                            (url_env && strcmp(url_env, own.via.url_env ?: "") == 0)))
            return true;
    }
    return false;
}

static void mask_file(struct launch_spec *spec, const char *file)
{
    if (file && !policy_strings_have(launch_list_strings(&spec->masked), file))
        launch_spec_add(spec, &spec->masked, file);
}

void launch_spec_withhold_credential(struct launch_spec *spec,
                                     const struct policy_credential *credential)
{
    mask_file(spec, credential->file);
    if (credential->via.url)
        put(spec, credential, NULL);
}

size_t launch_credential_trim(const char **value)
{
    *value += strspn(*value, " \t\r\n");
    size_t length = strlen(*value);
    while (length && strchr(" \t\r\n", (*value)[length - 1]))
        length--;
    return length;
}

/* A server drops the blanks around a header's value, and would quote the key without them. */
static int add_with_via(struct launch_spec *spec, const struct policy_credential *credential,
                        const char *value, struct error *err)
{
    const struct policy_via *via = &credential->via;
    if (credential_check_url(via->url, err) < 0 || credential_check_header(via->header, err) < 0)
        return error_set(err, EINVAL, "credential %s: %s", credential->name, err->message);
    size_t length = launch_credential_trim(&value);
    bool fits = length > 0;
    for (size_t i = 0; i < length; i++)
        fits &= value[i] >= ' ' && value[i] <= '~';
    if (!fits)
        return error_set(err, EINVAL,
                         "credential %s goes into a header, so it must be one line of ASCII text",
                         credential->name);
    autofree char *key = strndup(value, length);
    spec->failed |= !key;
    put(spec, credential, key);
    return 0;
}

int launch_spec_add_credential(struct launch_spec *spec, const struct policy_credential *credential,
                               const char *value, struct error *err)
{
    mask_file(spec, credential->file);
    if (credential->via.url)
        return add_with_via(spec, credential, value, err);
    put(spec, credential, value);
    launch_spec_printf(spec, &spec->env, "%s=%s", credential->env, value);
    return 0;
}

static int read_one(struct launch_spec *spec, const struct policy_credential *credential,
                    struct error *err)
{
    autofree char *value = credential ? credential_read(credential, err) : NULL;
    return value ? launch_spec_add_credential(spec, credential, value, err)
                 : error_value(err->number);
}

/* As in a policy, the owner's own credential takes the place of a preset's that has its name. */
static int read_preset(struct launch_spec *spec, const struct plan *plan, const char *name,
                       struct error *err)
{
    autopreset struct preset *preset = preset_load(name, err);
    int result = preset ? 0 : error_value(err->number);
    for (size_t i = 0; result == 0 && i < preset->credentials.count; i++)
        if (!policy_strings_have(plan->profile->credentials, preset->credentials.items[i].name))
            result = read_one(spec, &preset->credentials.items[i], err);
    return result;
}

int launch_spec_read_credentials(struct launch_spec *spec, const struct plan *plan,
                                 struct error *err)
{
    const struct policy_strings names = plan->profile->credentials;
    int result = 0;
    for (size_t i = 0; result == 0 && i < plan->presets.count; i++)
        if (!policy_strings_have(plan->policy->presets, plan->presets.items[i]))
            result = read_preset(spec, plan, plan->presets.items[i], err);
    for (size_t i = 0; result == 0 && i < names.count; i++)
        result =
            read_one(spec, credential_find(plan->policy, plan->profile, names.items[i], err), err);
    return result;
}

json_t *launch_credentials_encode(const struct launch_list *list, bool with_values)
{
    autojson json_t *json = json_array();
    for (size_t i = 0; i < list->count; i++) {
        bool is_shown = with_values || i % CREDENTIAL_FIELDS != CREDENTIAL_FIELDS - 1;
        if (json_array_append_new(json, grant_encode_path(is_shown ? list->items[i] : "")) < 0)
            return NULL;
    }
    return json_incref(json);
}

int launch_credentials_decode(struct launch_list *list, const json_t *json)
{
    struct launch_spec spec = {0};
    for (size_t i = 0; i < json_array_size(json); i++) {
        const json_t *field = json_array_get(json, i);
        autofree char *text = json_string_length(field) ? grant_decode_path(field) : strdup("");
        launch_spec_add(&spec, list, text);
    }
    if (spec.failed)
        launch_list_clear(list);
    return spec.failed ? -ENOMEM : 0;
}
