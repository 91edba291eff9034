/* sbxfs hub enrol, client, revoke and remove. They edit the store, even if no hub is running. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/remote/remote.h"
#include "http/client.h"
#include "hub/store.h"
#include "ipc/hub_protocol.h"
#include "runner/config.h"

struct member_state {
    bool exists, is_runner, revoked;
};

static void close_store(struct hub_store **store)
{
    hub_store_close(*store);
}

#define autostore AUTO(close_store)

static struct hub_store *open_store(struct error *err)
{
    autofree char *dir = hub_store_locate(err);
    return dir ? hub_store_open(dir, err) : NULL;
}

static int note_state(void *context, const struct member_record *record)
{
    *(struct member_state *)context =
        (struct member_state){true, record->is_runner, record->revoked};
    return 0;
}

/* Runners and clients share one set of names, so that `revoke` cannot hit the wrong one. */
static int find_member(struct hub_store *store, const char *name, bool is_runner,
                       struct member_state *state, struct error *err)
{
    *state = (struct member_state){0};
    if (hub_store_members(store, name, note_state, state, err) < 0)
        return -EIO;
    if (state->exists && state->is_runner != is_runner)
        return error_set(err, EEXIST, "%s is the name of a %s", name,
                         is_runner ? "client" : "runner");
    return 0;
}

/* The start of a name, which may be empty, and a star. */
static bool is_pattern(const char *text)
{
    autofree char *prefix = text_ends_with(text, "*") ? strndup(text, strlen(text) - 1) : NULL;
    return prefix && (!*prefix || text_is_name(prefix));
}

/* These return an exit code. */
static int check_name(const struct arguments *args, const char *name)
{
    if (!text_is_name(name))
        return command_usage_error(args, "\"%s\" is not a name: " NAME_RULE, name);
    if (hub_store_reserves(name))
        return command_usage_error(args, "the name \"%s\" is reserved", name);
    return 0;
}

int remote_add_to_grant(const struct arguments *args, json_t *grant, const char *flag,
                        const char *list, bool required)
{
    autojson json_t *names = json_array();
    size_t cursor = 0;
    for (const char *name; (name = arguments_next(args, flag, &cursor));) {
        bool takes_pattern = strcmp(list, "runners") == 0;
        if (!text_is_name(name) && !(takes_pattern && is_pattern(name)))
            return command_usage_error(args, "--%s \"%s\" is not a name%s: " NAME_RULE, flag, name,
                                       takes_pattern ? " or PREFIX*" : "");
        json_array_append_new(names, json_string(name));
    }
    if (json_object_set(grant, list, names) < 0 || (required && json_array_size(names) == 0))
        return command_usage_error(args, "%s needs --%s NAME", args->command->name, flag);
    return 0;
}

int remote_read_quota(const struct arguments *args, int64_t *bytes)
{
    const char *text = arguments_get(args, "artifact-quota");
    uint64_t size = 0;
    if (text && strcmp(text, "none") != 0 &&
        (text_parse_size(text, &size) < 0 || size == 0 || size > INT64_MAX))
        return command_usage_error(args,
                                   "--artifact-quota must be a size above 0, such as 2G, or none");
    *bytes = (int64_t)size;
    return 0;
}

static int save(struct hub_store *store, const char *name, bool is_runner, const char *token,
                json_t *grant, struct error *err)
{
    const struct member_record record = {name, is_runner, false, token_digest(token), grant};
    if (!record.token.hex[0])
        return error_set(err, EIO, "cannot hash the token: OpenSSL's SHA-256 is not available");
    return hub_store_save(store, &record, err);
}

static int enrol(const struct runner_config *config, json_t *grant, const char *file, bool replace,
                 struct error *err)
{
    autostore struct hub_store *store = open_store(err);
    struct member_state state;
    struct stat st;
    if (!store || find_member(store, config->id, true, &state, err) < 0)
        return -EIO;
    if (state.exists && !state.revoked && !replace)
        return error_set(err, EEXIST, "runner %s is enrolled; --replace gives it a new token",
                         config->id);
    bool existed = lstat(file, &st) == 0;
    if (existed && (!replace || !S_ISREG(st.st_mode)))
        return error_set(err, EEXIST, "%s exists; %s", file,
                         S_ISREG(st.st_mode) ? "--replace overwrites it" : "name a regular file");
    /* The file comes first: a token in the store that nobody has would lock the runner out. */
    autofree char *text = runner_config_format(config);
    int result = text ? file_replace(file, text, strlen(text), 0600, true) : -EILSEQ;
    if (result < 0)
        return error_system(err, result, "cannot write %s", file);
    result = save(store, config->id, true, config->token, grant, err);
    if (result < 0 && !existed)
        unlink(file);
    return result;
}

int remote_hub_enrol(const struct arguments *args)
{
    const char *url = arguments_get(args, "url"), *file = arguments_get(args, "output");
    autojson json_t *grant = json_object();
    if (check_name(args, args->operands[0]) ||
        remote_add_to_grant(args, grant, "profile", "profiles", true))
        return EXIT_USAGE;
    if (!url || !file)
        return command_usage_error(args, "hub enrol needs --url URL and -o FILE");
    struct error err;
    autofree char *checked = http_check_url(url, &err);
    if (!checked)
        return command_usage_error(args, "%s", err.message);
    char token[TOKEN_LENGTH + 1];
    const struct runner_config config = {.url = checked,
                                         .id = args->operands[0],
                                         .token = token,
                                         .ca = (char *)arguments_get(args, "ca"),
                                         .apply = arguments_get(args, "apply"),
                                         .profiles = json_object_get(grant, "profiles")};
    if (token_random(token, TOKEN_LENGTH, &err) < 0 ||
        enrol(&config, grant, file, arguments_get(args, "replace"), &err) < 0)
        return command_fail(&err);
    return 0;
}

static int check_runners(struct hub_store *store, const json_t *names, struct error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        struct member_state state;
        if (find_member(store, name, true, &state, err) < 0)
            return -EINVAL;
        if (!state.exists && !is_pattern(name))
            return error_set(err, ENOENT, "there is no runner %s; sbxfs hub enrol adds one", name);
    }
    return 0;
}

static int grant_client(const char *name, json_t *grant, bool new_token, struct error *err)
{
    autostore struct hub_store *store = open_store(err);
    struct member_state state;
    if (!store || find_member(store, name, false, &state, err) < 0 ||
        check_runners(store, json_object_get(grant, "runners"), err) < 0)
        return -EIO;
    if (state.revoked && !new_token)
        return error_set(err, EPERM, "client %s was revoked; --new-token lets it back in", name);
    if (state.exists && !new_token) {
        if (hub_store_set_grant(store, name, grant, err) < 0)
            return -EIO;
        report("client %s has the new grant, and keeps its token", name);
        return 0;
    }
    char token[TOKEN_LENGTH + 1];
    if (token_random(token, TOKEN_LENGTH, err) < 0 ||
        save(store, name, false, token, grant, err) < 0)
        return -EIO;
    puts(token);
    return 0;
}

int remote_hub_client(const struct arguments *args)
{
    autojson json_t *grant = json_object();
    if (check_name(args, args->operands[0]) ||
        remote_add_to_grant(args, grant, "runner", "runners", true) ||
        remote_add_to_grant(args, grant, "profile", "profiles", true) ||
        remote_add_to_grant(args, grant, "credential", "credentials", false))
        return EXIT_USAGE;
    int64_t quota = 0;
    if (remote_read_quota(args, &quota) != 0)
        return EXIT_USAGE;
    if (arguments_get(args, "artifact-quota"))
        json_object_set_new(grant, "artifact_quota", json_integer(quota));
    if (arguments_get(args, "apply"))
        json_object_set_new(grant, "features", json_pack("[s]", FEATURE_APPLY));
    struct error err;
    if (grant_client(args->operands[0], grant, arguments_get(args, "new-token"), &err) < 0)
        return command_fail(&err);
    return 0;
}

int remote_hub_revoke(const struct arguments *args)
{
    struct error err;
    autostore struct hub_store *store = open_store(&err);
    return store && hub_store_revoke(store, args->operands[0], &err) >= 0 ? 0 : command_fail(&err);
}

int remote_hub_remove(const struct arguments *args)
{
    struct error err;
    autostore struct hub_store *store = open_store(&err);
    if (!store || hub_store_remove_runner(store, args->operands[0], &err) < 0)
        return command_fail(&err);
    return 0;
}
