#include "policy/parse/credentials.h"

#include <string.h>

#include "policy/credential.h"

enum {
    CREDENTIAL_MAX = 1024,
};

static int read_url(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct error cause;
    int result = read_text(reader, value, field);
    if (result == 0 && credential_check_url(value->text, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

static int read_header(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct error cause;
    int result = read_text(reader, value, field);
    if (result == 0 && credential_check_header(value->text, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

static const struct yaml_key via_keys[] = {
    {"url", read_url, offsetof(struct policy_via, url)},
    {"header", read_header, offsetof(struct policy_via, header)},
    {"url-env", read_variable, offsetof(struct policy_via, url_env)},
    {NULL},
};

static const struct yaml_key credential_keys[] = {
    {"file", read_host_path, offsetof(struct policy_credential, file)},
    {"from-env", read_variable, offsetof(struct policy_credential, from_env)},
    {"env", read_variable, offsetof(struct policy_credential, env)},
    {"via", read_mapping, offsetof(struct policy_credential, via), .keys = via_keys},
    {NULL},
};

static int read_credential(struct yaml_reader *reader, const struct yaml *key,
                           const struct yaml *value, struct policy_credential *credential)
{
    reader->key = "a credential";
    int result = read_name(reader, key, &credential->name)
                     ?: read_keys(reader, value, credential_keys, credential);
    if (result < 0)
        return result;
    if (credential->file && credential->from_env)
        return reader_fail(reader, key, "credential %s takes file or from-env, but not both",
                           credential->name);
    if (!credential->env || (!credential->file && !credential->from_env))
        return reader_fail(reader, key,
                           "credential %s needs both file and env, or from-env and env",
                           credential->name);
    const struct yaml *via = reader_find(value, "via");
    if (via && (!credential->via.url || !credential->via.header || !credential->via.url_env))
        return reader_fail(reader, via, "via needs url, header and url-env");
    if (via && strcmp(credential->via.url_env, credential->env) == 0)
        return reader_fail(reader, via, "url-env and env must be different variables");
    return 0;
}

int read_credentials(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    size_t count = value->count / 2;
    int result = read_map(reader, value);
    if (result == 0 && count > CREDENTIAL_MAX)
        return reader_fail(reader, value, "more than %d credentials", CREDENTIAL_MAX);
    struct policy_credential *all = arena_array(&reader->data->arena, count, sizeof *all);
    if (!all)
        return -ENOMEM;
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_credential(reader, value->items[2 * i], value->items[2 * i + 1], &all[i]);
    *(struct credential_list *)field = (struct credential_list){all, count};
    return result;
}

static struct policy_credential copy_credential(struct arena *arena, struct policy_credential copy)
{
    const char **texts[] = {&copy.name,    &copy.file,       &copy.from_env,   &copy.env,
                            &copy.via.url, &copy.via.header, &copy.via.url_env};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (*texts[i])
            *texts[i] = arena_text(arena, *texts[i]) ?: "";
    return copy;
}

static void forget_settings(struct loader *loader, const char *name)
{
    static const char *const keys[] = {"file",    "from-env",   "env",
                                       "via.url", "via.header", "via.url-env"};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        settings_forget(loader->data, loader_format(loader, "credentials.%s.%s", name, keys[i]));
}

void credentials_add(struct loader *loader, struct credential_list list, bool listed)
{
    credentials_protect(loader, list);
    struct policy_data *data = loader->data;
    struct policy *policy = &data->public;
    struct policy_profile *profile = (struct policy_profile *)policy->profiles;
    size_t count = policy->credential_count;
    struct policy_credential *all =
        list.count ? arena_array(&data->arena, count + list.count, sizeof *all) : NULL;
    const char **names = all ? arena_array(&data->arena, list.count, sizeof *names) : NULL;
    if (!names)
        return;
    for (size_t i = 0; i < count; i++)
        all[i] = policy->credentials[i];
    size_t added = 0;
    for (size_t i = 0; i < list.count; i++) {
        size_t at = 0;
        while (at < count && strcmp(all[at].name, list.items[i].name) != 0)
            at++;
        if (at < count)
            forget_settings(loader, all[at].name);
        else
            count++;
        all[at] = copy_credential(&data->arena, list.items[i]);
        if (listed && profile && !policy_strings_have(profile->credentials, all[at].name))
            names[added++] = all[at].name;
    }
    policy->credentials = all;
    policy->credential_count = count;
    if (added)
        policy_strings_append(&data->arena, &profile->credentials,
                              (struct policy_strings){names, added});
}

void credentials_protect(struct loader *loader, struct credential_list list)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].file)
            loader_protect(loader, list.items[i].file, VERDICT_HIDE, "a credential");
}
