#include "runner/config.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "http/client.h"
#include "ipc/hub_protocol.h"
#include "ipc/token.h"
#include "policy/parse/reader.h"

enum {
    CONFIG_VERSION = 1,
    CONFIG_LIMIT = 64 << 10,
    LONGEST_DRAIN_MS = 24 * 3600 * 1000,
};

/* Stores a copy of `text`. If that is NULL, the value breaks `rule`. No message quotes a value. */
static int keep(struct yaml_reader *reader, const struct yaml *value, const char *text,
                const char *rule, void *field)
{
    if (value->type != YAML_TEXT)
        return reader_fail(reader, value, "%s: expected one value here", reader->key);
    if (!text || !(*(char **)field = strdup(text)))
        return reader_fail(reader, value, "%s: %s", reader->key, text ? "out of memory" : rule);
    return 0;
}

static int read_url(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct error cause;
    autofree char *url = http_check_url(value->text, &cause);
    return keep(reader, value, url, cause.message, field);
}

static int read_id(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *name = text_is_name(value->text) ? value->text : NULL;
    return keep(reader, value, name, "a name is " NAME_RULE, field);
}

static int read_token(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *token = token_is_hex(value->text, TOKEN_LENGTH) ? value->text : NULL;
    return keep(reader, value, token, "it must be the 64 digits that sbxfs hub enrol wrote", field);
}

static int read_file_name(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *text = value->text;
    bool in_home = text_starts_with(text, "~/");
    autofree char *dir = path_parent(reader->document.name);
    const char *base = in_home ? getenv("HOME") : dir;
    autofree char *path = *text && base ? path_join(base, text + 2 * in_home) : NULL;
    return keep(reader, value, *text == '/' ? text : path, "it must be a path", field);
}

static int read_root(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    autofree char *path = *value->text == '/' ? path_normalize(value->text) : NULL;
    return keep(reader, value, path, "a root is a workspace path, such as /project/dist", field);
}

static int read_feature(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    autobuffer struct buffer rule = {0};
    buffer_puts(&rule, "a feature is one of:");
    const char *const *name = protocol_features;
    for (; *name && strcasecmp(*name, value->text) != 0; name++)
        buffer_printf(&rule, " %s", *name);
    return keep(reader, value, *name, rule.failed ? "out of memory" : rule.data, field);
}

static int read_drain(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    uint64_t *time = field;
    if (value->type != YAML_TEXT || text_parse_duration(value->text, time) < 0 ||
        *time > LONGEST_DRAIN_MS)
        return reader_fail(reader, value, "drain: expected a time from 0 to 24h, such as 90s");
    return 0;
}

/* A list, or one value that stands for a list of one. */
static int read_list(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    if (value->null)
        return 0;
    json_t *list = *(json_t **)field = json_array();
    bool single = value->type != YAML_LIST;
    for (size_t i = 0; i < (single ? 1 : value->count); i++) {
        autofree char *item = NULL;
        if (reader->row->read_item(reader, single ? value : value->items[i], &item) < 0)
            return -EINVAL;
        if (json_array_append_new(list, json_string(item)) < 0)
            return reader_fail(reader, value, "out of memory");
    }
    return 0;
}

static const struct yaml_key keys[] = {
    {"url", read_url, offsetof(struct runner_config, url)},
    {"id", read_id, offsetof(struct runner_config, id)},
    {"token", read_token, offsetof(struct runner_config, token)},
    {"join-token-file", read_file_name, offsetof(struct runner_config, join_token_file)},
    {"ca", read_file_name, offsetof(struct runner_config, ca)},
    {"policy", read_file_name, offsetof(struct runner_config, policy)},
    {"profiles", read_list, offsetof(struct runner_config, profiles), read_id},
    {"artifact-roots", read_list, offsetof(struct runner_config, artifact_roots), read_root},
    {"disable", read_list, offsetof(struct runner_config, disable), read_feature},
    {"apply", read_bool, offsetof(struct runner_config, apply)},
    {"drain", read_drain, offsetof(struct runner_config, drain_ms)},
    {"version"},
    {NULL},
};

#define FIELD(type, config, key) (*(__typeof__(type) **)((char *)(config) + (key)->offset))

static int take_host_name(struct yaml_reader *reader, struct runner_config *config)
{
    char name[HOST_NAME_MAX + 1] = "";
    if (gethostname(name, sizeof name) < 0 || !text_is_name(name))
        return reader_fail(reader, reader->document.root,
                           "\"id\" is missing, and the host name \"%s\" is not " NAME_RULE, name);
    config->id = strdup(name);
    return config->id ? 0 : reader_fail(reader, reader->document.root, "out of memory");
}

static int read_document(struct yaml_reader *reader, struct runner_config *config)
{
    const struct yaml *root = reader->document.root, *value = reader_find(root, "version");
    if (root->type != YAML_MAP)
        return reader_fail(reader, root,
                           "expected lines of KEY: VALUE, as sbxfs hub enrol writes them");
    if (value && strcmp(value->text, "1") != 0)
        return reader_fail(reader, value, "this sbxfs reads version %d only", CONFIG_VERSION);
    /* The defaults of `ca` and `policy` are not what someone who began to write one wants. */
    for (const struct yaml_key *key = keys; key->read; key++)
        if (!key->read_item && (value = reader_find(root, key->name)) && value->null)
            return reader_fail(reader, value, "%s has no value", key->name);
    if (read_keys(reader, root, keys, config) < 0)
        return -EINVAL;
    if (config->token && config->join_token_file)
        return reader_fail(reader, root, "give \"token\" or \"join-token-file\", not both");
    if (config->join_token_file && !config->id && take_host_name(reader, config) < 0)
        return -EINVAL;
    if (!config->token && !config->join_token_file)
        return reader_fail(reader, root, "\"token\" is missing, and so is \"join-token-file\"");
    const char *missing = !config->url        ? "url"
                          : !config->id       ? "id"
                          : !config->profiles ? "profiles"
                                              : NULL;
    return missing ? reader_fail(reader, root, "\"%s\" is missing", missing) : 0;
}

/* The YAML reader quotes keys and aliases, and a slip of the hand can make the token either. */
static void hide_tokens(char *message)
{
    for (char *at = message; *at; at++) {
        size_t length = strspn(at, "0123456789abcdef");
        if (length >= TOKEN_LENGTH / 2) {
            memmove(at + 3, at + length, strlen(at + length) + 1);
            memset(at, '.', 3);
        }
    }
}

int runner_config_load(struct runner_config *config, const char *file, struct error *err)
{
    *config = (struct runner_config){0};
    autoclose int fd = open(file, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    autobuffer struct buffer text = {0};
    struct stat st = {0};
    int result = fd < 0 || fstat(fd, &st) < 0 ? -errno : file_read_all(fd, CONFIG_LIMIT, &text);
    if (result != 0)
        return error_system(err, result, "cannot read %s", file);
    struct yaml_reader reader = {.err = err, .has_secrets = true};
    result = document_parse(&reader.document, file, text.data, text.length, err);
    if (result == 0)
        result = read_document(&reader, config);
    else
        hide_tokens(err->message + strnlen(err->message, strlen(file)));
    document_free(&reader.document);
    if (config->token && (st.st_mode & (S_IRWXG | S_IRWXO)))
        return error_set(err, EACCES,
                         "%s holds a token, and other users have access; run chmod 600 %s", file,
                         file);
    /* Whoever can change the URL gets the tokens. */
    if (result == 0 && (st.st_mode & S_IWOTH))
        return error_set(err, EACCES, "every user can write to %s; run chmod o-w %s", file, file);
    return result;
}

static bool is_pointer(const struct yaml_key *key)
{
    return key->read != read_bool && key->read != read_drain;
}

void runner_config_clear(struct runner_config *config)
{
    for (const struct yaml_key *key = keys; key->read; key++) {
        if (key->read_item)
            json_decref(FIELD(json_t, config, key));
        else if (is_pointer(key))
            free(FIELD(char, config, key));
    }
    *config = (struct runner_config){0};
}

const char *runner_config_why_off(const struct runner_config *config, const char *feature)
{
    if (protocol_lists(config->disable, feature))
        return "its config disables it";
    /* Without exec, artifact-roots is the limit on what leaves the machine. */
    if (strcmp(feature, "files") == 0 && protocol_lists(config->disable, "exec"))
        return "its config disables exec, and with it files";
    if (strcmp(feature, FEATURE_APPLY) == 0 && !config->apply)
        return "its config lacks \"apply: true\"";
    return NULL;
}

char *runner_config_format(const struct runner_config *config)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text,
                  "# For sbxfs runner; see sbxfs-protocol(7). The token is secret.\nversion: %d\n",
                  CONFIG_VERSION);
    for (const struct yaml_key *key = keys; key->read; key++) {
        if (!is_pointer(key))
            continue;
        if (key->read_item ? !FIELD(json_t, config, key) : !FIELD(char, config, key))
            continue;
        /* JSON is YAML, and its quotes keep a name such as "null" a name. */
        autojson json_t *value = key->read_item ? json_incref(FIELD(json_t, config, key))
                                                : json_string(FIELD(char, config, key));
        buffer_printf(&text, "%s: ", key->name);
        json_large_dump(&text, value);
        buffer_puts(&text, "\n");
    }
    if (config->apply)
        buffer_puts(&text, "apply: true\n");
    return buffer_steal(&text);
}
