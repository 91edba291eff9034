/* Finds an agent's keys and their URLs, and gives them to its run as credentials with `via`. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "cli/agent/agent.h"
#include "cli/agent/fields.h"
#include "policy/credential.h"
#include "policy/parse/network.h"
#include "sandbox/credentials.h"

struct lookup {
    struct agent *agent;
    const char *name, *value;
};

static bool take_field(void *context, const char *name, const char *value)
{
    struct lookup *lookup = context;
    if (strcmp(name, lookup->name) == 0 && *value && !text_has_word("null false", value))
        lookup->value = loader_format(&lookup->agent->loader, "%s", value);
    return false;
}

/* In `field`, {NAME} stands for the value of the field NAME. */
static int read_field(struct agent *self, const char *path, const struct buffer *content,
                      const char *field, const char **value, struct error *err)
{
    autobuffer struct buffer name = {0}, ignored = {0};
    for (const char *at = field, *end; *at; at++) {
        if (*at != '{' || !(end = strchr(at, '}'))) {
            buffer_append(&name, *at == '.' ? FIELD_STEP : at, 1);
            continue;
        }
        const char *inner = loader_format(&self->loader, "%.*s", (int)(end - at - 1), at + 1);
        int result = read_field(self, path, content, inner, value, err);
        if (result < 0 || !*value)
            return result;
        buffer_puts(&name, *value);
        at = end;
    }
    self->loader.arena.failed |= name.failed;
    struct lookup lookup = {self, name.data ?: ""};
    int result = fields_filter(path, content, take_field, &lookup, &ignored, err);
    *value = lookup.value;
    return result;
}

static const char *read_variable_of_caller(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Agents let a field stand for a variable, as ${NAME} or {env:NAME}. */
static const char *follow_reference(struct agent *self, const char *value)
{
    size_t start = text_starts_with(value, "${") ? 2 : text_starts_with(value, "{env:") ? 5 : 0;
    if (!start || !text_ends_with(value, "}"))
        return *value == '{' ? NULL : value;
    return read_variable_of_caller(
        loader_format(&self->loader, "%.*s", (int)(strlen(value) - start - 1), value + start));
}

static int read_source(struct agent *self, const struct agent_source *source, const char **value,
                       struct error *err)
{
    *value = source->variable ? read_variable_of_caller(source->variable) : NULL;
    if (source->variable)
        return 0;
    mode_t type;
    const char *path = agent_host_path(self, source->file), *real = agent_trust(self, path, &type);
    if (type != S_IFREG)
        return 0;
    autobuffer struct buffer content = {0};
    /* An earlier job may have written the login, which must not choose among the variables. */
    bool is_login = self->how->login && strcmp(source->file, self->how->login) == 0;
    int result =
        file_read(AT_FDCWD, path, is_login ? FIELDS_JOB_SIZE_MAX : FIELDS_SIZE_MAX, &content);
    if (result < 0)
        return error_system(err, result, "cannot read %s", path);
    if ((result = read_field(self, path, &content, source->field, value, err)) < 0 || !*value)
        return result;
    /* Going on without it could send a gateway's key to the agent's maker. */
    if (!real)
        return error_set(err, EACCES,
                         "%s lies where a job can write, so its field %s cannot say which key goes "
                         "where; move the file or remove the field",
                         path, source->field);
    const char *meant =
        source->is_indirect ? read_variable_of_caller(*value) : follow_reference(self, *value);
    *value = is_login && meant != *value ? NULL : meant;
    return 0;
}

static const char *without_blanks(struct agent *self, const char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1]))
        length--;
    return loader_format(&self->loader, "%.*s", (int)length, text);
}

struct finding {
    const struct agent_source *source;
    const char *value;
};

/* Finds the first value. With `all`, it adds each one to that list. */
static int find(struct agent *self, struct agent_sources sources, struct policy_strings *all,
                struct finding *first, struct error *err)
{
    *first = (struct finding){0};
    for (size_t i = 0; i < sources.count && (all || !first->value); i++) {
        const char *value;
        int result = read_source(self, &sources.items[i], &value, err);
        if (result < 0)
            return result;
        if (!value)
            continue;
        value = without_blanks(self, value);
        if (!first->value)
            *first = (struct finding){&sources.items[i], value};
        if (all && strlen(value) >= CREDENTIAL_MASKED_MIN)
            policy_strings_append(&self->loader.arena, all, (struct policy_strings){&value, 1});
    }
    return 0;
}

static const char *describe(struct agent *self, const struct agent_source *source)
{
    return source->variable      ? loader_format(&self->loader, "$%s", source->variable)
           : source->is_indirect ? loader_format(&self->loader, "the variable that %s names",
                                                 agent_host_path(self, source->file))
                                 : agent_host_path(self, source->file);
}

static bool is_credential(struct agent *self, const struct agent_key *key)
{
    for (size_t i = 0; i < self->profile->credentials.count; i++) {
        const struct policy_credential *credential = credential_find(
            &self->loader.data->public, self->profile, self->profile->credentials.items[i], NULL);
        if (credential && strcmp(credential->env, key->env) == 0)
            return true;
    }
    return false;
}

/* Of the keys that share a variable, the first one that is found counts. */
static void add(struct agent *self, struct found_key found)
{
    for (size_t i = 0; i < self->key_count; i++)
        if (strcmp(self->keys[i].key->env, found.key->env) == 0 ||
            strcmp(self->keys[i].key->url_env, found.key->url_env) == 0)
            return;
    self->keys[self->key_count++] = found;
}

static int find_key(struct agent *self, const struct agent_key *key, struct error *err)
{
    struct finding value, url, needed, obstacle;
    if (find(self, key->from, &self->secrets, &value, err) < 0)
        return -EIO;
    if (!value.value)
        return 0;
    if (find(self, key->url_from, NULL, &url, err) < 0 ||
        find(self, key->only_if, NULL, &needed, err) < 0 ||
        find(self, key->unless, NULL, &obstacle, err) < 0)
        return -EIO;
    if (obstacle.value || (key->only_if.count && !needed.value) || !(url.value || key->url))
        return 0;
    if (url.value && credential_check_url(url.value, err) < 0)
        return error_set(err, EINVAL, "cannot send a key to the URL in %s: %s",
                         describe(self, url.source), err->message);
    add(self, (struct found_key){key, value.source, value.value, url.value ?: key->url});
    return 0;
}

int agent_find_keys(struct agent *self, struct error *err)
{
    const struct agent_keys *keys = &self->how->keys;
    if (!(self->keys = arena_array(&self->loader.arena, keys->count, sizeof *self->keys)))
        return error_system(err, ENOMEM, "cannot look for the agent's key");
    for (size_t i = 0; i < keys->count; i++)
        if (is_credential(self, &keys->items[i]))
            add(self, (struct found_key){&keys->items[i]});
    int result = 0;
    for (size_t i = 0; i < keys->count && result == 0; i++)
        result = find_key(self, &keys->items[i], err);
    return result;
}

bool agent_uses_key(const struct agent *self, const struct agent_key *key)
{
    for (size_t i = 0; i < self->key_count; i++)
        if (self->keys[i].key == key)
            return true;
    return false;
}

bool agent_holds_key(const struct agent *self, const char *data, size_t length)
{
    for (size_t i = 0; length && i < self->secrets.count; i++)
        if (memmem(data, length, self->secrets.items[i], strlen(self->secrets.items[i])))
            return true;
    return false;
}

/* A credential with `via` passes the network list by, which a policy file has not agreed to. */
static bool may_reach(struct agent *self, const struct plan *plan, const char *url)
{
    size_t length;
    const char *start = strstr(url, "://") + 3, *end = credential_url_path(url, &length);
    struct host_pattern to;
    if (host_pattern_parse(loader_format(&self->loader, "%.*s", (int)(end - start), start), &to,
                           NULL) < 0)
        return false;
    uint16_t port = to.port ?: start - url == strlen("https://") ? 443 : 80;
    const struct policy_network own = {NETWORK_LIST, self->preset->hosts};
    return network_admits(&plan->network, to.host, port) ||
           (plan->network.mode == NETWORK_LIST && network_admits(&own, to.host, port));
}

int agent_give_keys(struct agent *self, const struct plan *plan, struct launch_spec *spec,
                    struct error *err)
{
    for (const struct found_key *each = self->keys; each < self->keys + self->key_count; each++) {
        const struct agent_key *key = each->key;
        if (!each->source) {
            agent_say(self, "%s comes from your `credentials`", key->env);
            continue;
        }
        const char *origin = describe(self, each->source);
        if (!plan->policy->builtin && !may_reach(self, plan, each->url))
            return error_set(err, EACCES,
                             "the key from %s would go to %s, which profile %s cannot reach; add "
                             "the host to its `network`, or give it a credential for %s",
                             origin, each->url, plan->profile->name, key->env);
        const struct policy_credential credential = {
            .name = key->env,
            .env = key->env,
            .file = each->source->file ? agent_host_path(self, each->source->file) : NULL,
            .from_env = each->source->variable,
            .via = {.url = each->url, .header = key->header, .url_env = key->url_env}};
        int result = launch_spec_add_credential(spec, &credential, each->value, err);
        if (result < 0)
            return result;
        agent_say(self, "the key from %s stays outside, and goes only to %s", origin, each->url);
    }
    return 0;
}
