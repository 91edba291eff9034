/* One description of a policy's fields serves both to write a snapshot and to read it. */
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/wire.h"
#include "git/format.h"
#include "policy/parse/loader.h"
#include "policy/parse/pattern.h"

/* A workspace keeps its snapshot on disk. Any change to the fields below needs a new number. */
#define FORMAT "sbxfs policy snapshot "
enum {
    FORMAT_NUMBER = 5
};

struct snapshot_codec {
    uint64_t format;
    struct buffer *out; /* NULL when reading */
    struct wire in;
    struct arena *arena;
    bool is_builtin;
};

#define NUMBER(codec, field)                                                                       \
    ((codec)->out ? wire_put_number((codec)->out, field)                                           \
                  : (void)((field) = wire_number(&(codec)->in)))

/* Moves the count, makes the array when reading, and then moves each item. */
#define ARRAY(codec, items, count, move_item)                                                      \
    do {                                                                                           \
        if ((codec)->out) {                                                                        \
            wire_put_number((codec)->out, count);                                                  \
        } else {                                                                                   \
            (count) = wire_count(&(codec)->in);                                                    \
            (items) = arena_array((codec)->arena, count, sizeof *(items));                         \
        }                                                                                          \
        for (size_t i = 0; (items) && i < (count); i++)                                            \
            move_item(codec, (void *)&(items)[i]);                                                 \
    } while (0)

static void move_text(struct snapshot_codec *codec, const char **text)
{
    if (codec->out)
        wire_put_text(codec->out, *text);
    else
        *text = wire_text(&codec->in);
}

/* No optional text is ever empty. */
static void move_optional(struct snapshot_codec *codec, const char **text)
{
    move_text(codec, text);
    if (!codec->out && !**text)
        *text = NULL;
}

static void move_strings(struct snapshot_codec *codec, struct policy_strings *strings)
{
    ARRAY(codec, strings->items, strings->count, move_text);
}

static void move_mount(struct snapshot_codec *codec, struct policy_mount *mount)
{
    move_text(codec, &mount->path);
    NUMBER(codec, mount->type);
    move_optional(codec, &mount->source);
    NUMBER(codec, mount->source_is_file);
    NUMBER(codec, mount->access);
    NUMBER(codec, mount->size);
    NUMBER(codec, mount->draft);
    NUMBER(codec, mount->checked);
    NUMBER(codec, mount->uncached);
    NUMBER(codec, mount->line);
    if (codec->format >= 4) {
        NUMBER(codec, mount->builtin);
        NUMBER(codec, mount->protects_secrets);
        NUMBER(codec, mount->protects_git);
    } else {
        mount->builtin = codec->is_builtin;
    }
    if (codec->format >= 5) {
        NUMBER(codec, mount->cached);
        NUMBER(codec, mount->direct);
    }
    codec->in.failed |=
        mount->access > ACCESS_WRITE || (mount->type == MOUNT_DIR && !mount->source);
}

static void move_allow(struct snapshot_codec *codec, struct policy_allow *allow)
{
    move_text(codec, &allow->path);
    NUMBER(codec, allow->access);
    NUMBER(codec, allow->line);
    codec->in.failed |= allow->access > ACCESS_WRITE;
}

static void move_limits(struct snapshot_codec *codec, struct policy_limits *limits)
{
    NUMBER(codec, limits->timeout_ms);
    NUMBER(codec, limits->memory);
    NUMBER(codec, limits->processes);
    NUMBER(codec, limits->disk);
    NUMBER(codec, limits->output);
    NUMBER(codec, limits->file_size);
    NUMBER(codec, limits->run_files);
    NUMBER(codec, limits->run_size);
    NUMBER(codec, limits->audit);
}

static void move_profile(struct snapshot_codec *codec, struct policy_profile *profile)
{
    move_text(codec, &profile->name);
    NUMBER(codec, profile->allows_all);
    ARRAY(codec, profile->allow, profile->allow_count, move_allow);
    NUMBER(codec, profile->exec);
    move_optional(codec, &profile->user);
    NUMBER(codec, profile->uid);
    NUMBER(codec, profile->gid);
    move_strings(codec, &profile->env_pass);
    move_strings(codec, &profile->env_set);
    NUMBER(codec, profile->network.mode);
    move_strings(codec, &profile->network.hosts);
    move_strings(codec, &profile->credentials);
    move_limits(codec, &profile->limits);
    NUMBER(codec, profile->line);
    if (codec->format >= 4) {
        move_strings(codec, &profile->publish);
        NUMBER(codec, profile->network.asks);
        move_strings(codec, &profile->network.quiet);
        move_strings(codec, &profile->sockets);
        NUMBER(codec, profile->ssh_agent);
    }
}

static void move_credential(struct snapshot_codec *codec, struct policy_credential *credential)
{
    move_text(codec, &credential->name);
    move_optional(codec, &credential->file);
    move_text(codec, &credential->env);
    if (codec->format >= 4) {
        move_optional(codec, &credential->from_env);
        move_optional(codec, &credential->via.url);
        move_optional(codec, &credential->via.header);
        move_optional(codec, &credential->via.url_env);
    }
    codec->in.failed |=
        !credential->file == !credential->from_env ||
        (credential->via.url && !(credential->via.header && credential->via.url_env));
}

static void move_placeholder(struct snapshot_codec *codec, struct policy_placeholder *placeholder)
{
    move_text(codec, &placeholder->path);
    NUMBER(codec, placeholder->is_dir);
    move_text(codec, &placeholder->worktree);
    move_text(codec, &placeholder->git_dir);
    NUMBER(codec, placeholder->hash_size);
    codec->in.failed |= placeholder->hash_size > GIT_HASH_MAX;
}

static void move_git_remote(struct snapshot_codec *codec, struct policy_git_remote *remote)
{
    move_optional(codec, &remote->git_dir);
    move_text(codec, &remote->name);
    NUMBER(codec, remote->is_defined);
}

/* Format 1 had a git directory and its tracked secrets here. Its rules deny those. */
static void skip_tracked_secrets(struct snapshot_codec *codec)
{
    struct policy_strings secrets = {0};
    wire_text(&codec->in);
    move_strings(codec, &secrets);
}

static void move_draft_keys(struct snapshot_codec *codec, const struct policy *policy)
{
    for (size_t i = 0; policy->profiles && i < policy->profile_count; i++) {
        struct policy_profile *profile = (struct policy_profile *)&policy->profiles[i];
        NUMBER(codec, profile->draft);
        NUMBER(codec, profile->pin);
    }
}

/* A level is stored as its distance from VERDICT_WRITE. */
static void move_level(struct snapshot_codec *codec, enum verdict_level *level)
{
    uint64_t distance = VERDICT_WRITE - *level;
    NUMBER(codec, distance);
    if (distance > VERDICT_WRITE)
        codec->in.failed = true;
    else if (!codec->out)
        *level = VERDICT_WRITE - distance;
}

static void move_rule(struct snapshot_codec *codec, struct policy_rule *rule)
{
    move_text(codec, &rule->pattern);
    move_optional(codec, &rule->note);
    move_level(codec, &rule->level);
    NUMBER(codec, rule->list);
    NUMBER(codec, rule->scope);
    NUMBER(codec, rule->line);
    NUMBER(codec, rule->bars_links);
    if (codec->format >= 4) {
        NUMBER(codec, rule->showable);
        NUMBER(codec, rule->guard);
        move_optional(codec, &rule->origin);
    }
}

static void move_protection(struct snapshot_codec *codec, struct protection *protection)
{
    move_text(codec, &protection->path);
    move_level(codec, &protection->level);
    move_text(codec, &protection->what);
    move_optional(codec, &protection->prefix);
    if (codec->format >= 4)
        NUMBER(codec, protection->guard);
}

static void move_restrictions(struct snapshot_codec *codec, struct policy_data *data)
{
    size_t rule_count, protection_count;
    const struct policy_rule *rules = policy_rules(data, &rule_count);
    const struct protection *protections = policy_protections(data, &protection_count);
    ARRAY(codec, rules, rule_count, move_rule);
    ARRAY(codec, protections, protection_count, move_protection);
    if (!codec->out && rules && protections) {
        buffer_append(&data->rules, rules, rule_count * sizeof *rules);
        buffer_append(&data->protections, protections, protection_count * sizeof *protections);
    }
}

static void move_policy(struct snapshot_codec *codec, struct policy_data *data)
{
    struct policy *policy = &data->public;
    NUMBER(codec, policy->builtin);
    codec->is_builtin = policy->builtin;
    move_text(codec, &policy->origin);
    ARRAY(codec, policy->mounts, policy->mount_count, move_mount);
    ARRAY(codec, policy->profiles, policy->profile_count, move_profile);
    ARRAY(codec, policy->credentials, policy->credential_count, move_credential);
    move_strings(codec, &policy->system);
    NUMBER(codec, policy->boxes.max);
    NUMBER(codec, policy->boxes.idle_ms);
    move_strings(codec, &policy->boxes.profiles);
    NUMBER(codec, policy->boxes.shared_only);
    NUMBER(codec, policy->audit_reads);
    if (codec->format == 1)
        skip_tracked_secrets(codec);
    else
        ARRAY(codec, policy->placeholders, policy->placeholder_count, move_placeholder);
    if (codec->format >= 3)
        move_draft_keys(codec, policy);
    if (codec->format >= 4) {
        move_strings(codec, &policy->presets);
        ARRAY(codec, policy->git_remotes, policy->git_remote_count, move_git_remote);
        ARRAY(codec, policy->extras, policy->extra_count, move_mount);
        move_optional(codec, &policy->config);
    }
    move_text(codec, &data->given);
    move_text(codec, &data->state_root);
    move_restrictions(codec, data);
}

static void move_overlay(struct snapshot_codec *codec, struct policy_data *data)
{
    struct policy *policy = &data->public;
    ARRAY(codec, policy->placeholders, policy->placeholder_count, move_placeholder);
    move_restrictions(codec, data);
}

static struct snapshot_codec begin_writing(struct buffer *out)
{
    char magic[sizeof FORMAT + 8];
    snprintf(magic, sizeof magic, FORMAT "%d", FORMAT_NUMBER);
    wire_put_text(out, magic);
    return (struct snapshot_codec){FORMAT_NUMBER, out};
}

void policy_encode(const struct policy_data *data, struct buffer *out)
{
    struct snapshot_codec codec = begin_writing(out);
    move_policy(&codec, (struct policy_data *)data);
}

void policy_encode_overlay(const struct policy_data *data, struct buffer *out)
{
    struct snapshot_codec codec = begin_writing(out);
    move_overlay(&codec, (struct policy_data *)data);
}

int policy_snapshot(const struct policy *policy, struct buffer *out)
{
    struct policy_data *data = policy_data(policy);
    policy_encode(data, out);
    pthread_mutex_lock(&data->lock);
    wire_put_bytes(out, data->stamps.data, data->stamps.length);
    pthread_mutex_unlock(&data->lock);
    return out->failed ? -ENOMEM : 0;
}

static bool rules_are_sound(const struct policy_data *data)
{
    size_t count;
    for (const struct policy_rule *rule = policy_rules(data, &count); count--; rule++)
        if (rule->list >= LIST_MAX || rule->scope > data->public.profile_count ||
            pattern_problem(rule->pattern))
            return false;
    return true;
}

static int begin_reading(struct snapshot_codec *codec, struct policy_data *data, const void *bytes,
                         size_t length, struct error *err)
{
    const char *copy = data ? arena_copy(&data->arena, bytes, length) : NULL;
    if (!copy)
        return error_system(err, ENOMEM, "cannot read the policy's snapshot");
    *codec = (struct snapshot_codec){.in = {copy, length}, .arena = &data->arena};
    const char *magic = wire_text(&codec->in);
    if (!text_starts_with(magic, FORMAT))
        return error_set(err, EPROTO, "the policy's snapshot is damaged");
    const char *number = magic + strlen(FORMAT);
    if (number_parse(number, 10, FORMAT_NUMBER, &codec->format) < 0 || !codec->format)
        return error_set(err, EPROTONOSUPPORT,
                         "the policy's snapshot has format %.20s, which needs a newer sbxfs",
                         number);
    return 0;
}

static int end_reading(const struct snapshot_codec *codec, const struct policy_data *data,
                       struct error *err)
{
    if (policy_data_failed(data))
        return error_system(err, ENOMEM, "cannot read the policy's snapshot");
    if (codec->in.failed || codec->in.length || !rules_are_sound(data))
        return error_set(err, EPROTO, "the policy's snapshot is damaged");
    return 0;
}

static int restore(struct policy_data *data, const void *bytes, size_t length, struct error *err)
{
    struct snapshot_codec codec;
    int result = begin_reading(&codec, data, bytes, length, err);
    if (result < 0)
        return result;
    move_policy(&codec, data);
    const char *stamps = wire_bytes(&codec.in, &length);
    buffer_append(&data->stamps, stamps, length);
    /* The same files give another policy now. */
    if (codec.format < FORMAT_NUMBER)
        stamps_make_stale(&data->stamps);
    codec.in.failed |= !data->public.profile_count;
    return end_reading(&codec, data, err);
}

int policy_restore_overlay(struct policy_data *data, const void *bytes, size_t length,
                           struct error *err)
{
    struct snapshot_codec codec;
    int result = begin_reading(&codec, data, bytes, length, err);
    if (result < 0)
        return result;
    move_overlay(&codec, data);
    return end_reading(&codec, data, err);
}

struct policy *policy_restore(const void *bytes, size_t length, struct error *err)
{
    struct policy_data *data = policy_data_new();
    struct policy *policy = data ? &data->public : NULL;
    if (restore(data, bytes, length, err) == 0)
        return policy;
    policy_unref(policy);
    return NULL;
}
