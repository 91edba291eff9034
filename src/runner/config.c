#include "runner/config.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "http/client.h"
#include "ipc/hub_protocol.h"
#include "ipc/token.h"
#include "policy/parse/document.h"

enum {
    CONFIG_VERSION = 1,
    CONFIG_LIMIT = 64 << 10,
};

/* Each returns the value to keep, which the caller frees, or NULL with the rule that it breaks. */
typedef char *reader_fn(const char *text, const char *file, struct error *err);

static char *keep_if(bool good, const char *text, const char *rule, struct error *err)
{
    error_set(err, EINVAL, "%s", good ? "out of memory" : rule);
    return good ? strdup(text) : NULL;
}

static char *read_url(const char *text, const char *file, struct error *err)
{
    (void)file;
    return http_check_url(text, err);
}

static char *read_name(const char *text, const char *file, struct error *err)
{
    (void)file;
    return keep_if(text_is_name(text), text, "a name is " NAME_RULE, err);
}

static char *read_token(const char *text, const char *file, struct error *err)
{
    (void)file;
    return keep_if(token_is_hex(text, TOKEN_LENGTH), text,
                   "it must be the 64 digits that sbxfs hub enrol wrote", err);
}

static char *read_host_path(const char *text, const char *file, struct error *err)
{
    bool in_home = text_starts_with(text, "~/");
    autofree char *dir = path_parent(file);
    const char *base = in_home ? getenv("HOME") : dir;
    autofree char *path = *text == '/' || !base ? NULL : path_join(base, text + 2 * in_home);
    return keep_if(*text && (path || *text == '/'), path ? path : text, "it must be a path", err);
}

static char *read_workspace_path(const char *text, const char *file, struct error *err)
{
    (void)file;
    autofree char *path = *text == '/' ? path_normalize(text) : NULL;
    return keep_if(path, path, "a root is a workspace path, such as /project/dist", err);
}

static char *read_feature(const char *text, const char *file, struct error *err)
{
    (void)file;
    autobuffer struct buffer rule = {0};
    buffer_puts(&rule, "a feature is one of:");
    for (const char *const *name = protocol_features; *name; name++) {
        if (strcasecmp(*name, text) == 0)
            return keep_if(true, *name, "", err);
        buffer_printf(&rule, " %s", *name);
    }
    return keep_if(false, text, rule.failed ? "out of memory" : rule.data, err);
}

static const struct key {
    const char *name;
    size_t offset;
    reader_fn *read;
    bool is_list, required;
} keys[] = {
    {"url", offsetof(struct runner_config, url), read_url, false, true},
    {"id", offsetof(struct runner_config, id), read_name, false, true},
    {"token", offsetof(struct runner_config, token), read_token, false, true},
    {"ca", offsetof(struct runner_config, ca), read_host_path},
    {"policy", offsetof(struct runner_config, policy), read_host_path},
    {"profiles", offsetof(struct runner_config, profiles), read_name, true, true},
    {"artifact-roots", offsetof(struct runner_config, artifact_roots), read_workspace_path, true},
    {"disable", offsetof(struct runner_config, disable), read_feature, true},
};

#define FIELD(type, config, key) (*(__typeof__(type) **)((char *)(config) + (key)->offset))

static char *read_text(const struct document *document, const struct key *key,
                       const struct yaml *node, struct error *err)
{
    char *value = node->type == YAML_TEXT ? key->read(node->text, document->name, err) : NULL;
    if (!value)
        document_error_fill(document, node, err, "%s: %s", key->name,
                            node->type == YAML_TEXT ? err->message : "expected one value here");
    return value;
}

static int read_value(struct runner_config *config, const struct document *document,
                      const struct key *key, const struct yaml *node, struct error *err)
{
    /* The defaults of `ca` and `policy` are not what someone who began to write one wants. */
    if (node->null)
        return key->is_list ? 0 : document_error(document, node, err, "%s has no value", key->name);
    if (!key->is_list)
        return (FIELD(char, config, key) = read_text(document, key, node, err)) ? 0 : -EINVAL;
    json_t *list = FIELD(json_t, config, key) = json_array();
    bool single = node->type != YAML_LIST;
    for (size_t i = 0; i < (single ? 1 : node->count); i++) {
        autofree char *item = read_text(document, key, single ? node : node->items[i], err);
        if (!item)
            return -EINVAL;
        if (json_array_append_new(list, json_string(item)) < 0)
            return document_error(document, node, err, "out of memory");
    }
    return 0;
}

static int read_entry(struct runner_config *config, const struct document *document,
                      const struct yaml *name, const struct yaml *value, struct error *err)
{
    if (strcmp(name->text, "version") == 0)
        return 0;
    const struct key *nearest = keys;
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (strcmp(name->text, key->name) == 0)
            return read_value(config, document, key, value, err);
        if (text_distance(name->text, key->name) < text_distance(name->text, nearest->name))
            nearest = key;
    }
    /* A key like no other may be a secret that has slipped onto the wrong side of a colon. */
    if (text_distance(name->text, nearest->name) > 3)
        return document_error(document, name, err, "unknown key; sbxfs-protocol(7) lists them");
    return document_error(document, name, err, "unknown key \"%s\"; did you mean \"%s\"?",
                          name->text, nearest->name);
}

static int read_document(struct runner_config *config, const struct document *document,
                         struct error *err)
{
    const struct yaml *root = document->root;
    if (root->type != YAML_MAP)
        return document_error(document, root, err,
                              "expected lines of KEY: VALUE, as sbxfs hub enrol writes them");
    for (size_t i = 0; i < root->count; i += 2)
        if (!strcmp(root->items[i]->text, "version") && strcmp(root->items[i + 1]->text, "1") != 0)
            return document_error(document, root->items[i + 1], err,
                                  "this sbxfs reads version %d only", CONFIG_VERSION);
    for (size_t i = 0; i < root->count; i += 2)
        if (read_entry(config, document, root->items[i], root->items[i + 1], err) < 0)
            return -EINVAL;
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        bool given = key->is_list ? FIELD(json_t, config, key) != NULL : !!FIELD(char, config, key);
        if (key->required && !given)
            return document_error(document, root, err, "\"%s\" is missing", key->name);
    }
    return 0;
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

int runner_config_parse(struct runner_config *config, const char *file, const char *text,
                        size_t length, struct error *err)
{
    struct document document = {0};
    *config = (struct runner_config){0};
    int result = document_parse(&document, file, text, length, err);
    if (result == 0)
        result = read_document(config, &document, err);
    else
        hide_tokens(err->message + strnlen(err->message, strlen(file)));
    document_free(&document);
    return result;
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
    if (st.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(err, EACCES,
                         "%s holds a token, and other users have access; run chmod 600 %s", file,
                         file);
    return runner_config_parse(config, file, text.data, text.length, err);
}

void runner_config_clear(struct runner_config *config)
{
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (key->is_list)
            json_decref(FIELD(json_t, config, key));
        else
            free(FIELD(char, config, key));
    }
    *config = (struct runner_config){0};
}

char *runner_config_format(const struct runner_config *config)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text,
                  "# For sbxfs runner; see sbxfs-protocol(7). The token is secret.\nversion: %d\n",
                  CONFIG_VERSION);
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if (key->is_list ? !FIELD(json_t, config, key) : !FIELD(char, config, key))
            continue;
        /* JSON is YAML, and its quotes keep a name such as "null" a name. */
        autojson json_t *value = key->is_list ? json_incref(FIELD(json_t, config, key))
                                              : json_string(FIELD(char, config, key));
        buffer_printf(&text, "%s: ", key->name);
        json_large_dump(&text, value);
        buffer_puts(&text, "\n");
    }
    return buffer_steal(&text);
}
