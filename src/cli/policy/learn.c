#include <string.h>

#include "cli/policy/commands.h"
#include "cli/policy/needs.h"
#include "cli/policy/unparse.h"
#include "cli/workspace/output.h"
#include "policy/parse/network.h"

struct lesson {
    const struct subject *subject;
    struct needs *needs;
    json_t *hosts; /* the keys are HOST:PORT */
    bool used_exec;
    bool left_mounts; /* it used a --read or --write path */
    bool coarsened;
    json_int_t dropped;
};

static bool has(const json_t *record, const char *key, const char *value)
{
    return strcmp(output_text(record, key), value) == 0;
}

static int take_event(void *context, const json_t *event, struct error *err)
{
    struct lesson *lesson = context;
    const json_t *record = json_object_get(event, "record");
    const char *path = json_string_value(json_object_get(record, "path"));
    if (has(record, "kind", "dropped")) {
        lesson->dropped += output_number(record, "count");
    } else if (has(record, "kind", "command")) {
        lesson->used_exec |= has(record, "action", "exec");
    } else if (has(record, "kind", "read") && has(record, "action", "connect")) {
        if (json_object_set_new(lesson->hosts, path, json_null()) < 0)
            return error_system(err, ENOMEM, "cannot read the log");
    } else if (path && (has(record, "kind", "read") || has(record, "kind", "change"))) {
        lesson->left_mounts |=
            !needs_add(lesson->needs, record) && !text_starts_with(path, "/.sbx");
    }
    return 0;
}

static int read_log(struct lesson *lesson, struct error *err)
{
    const struct subject *subject = lesson->subject;
    if (!subject->stored)
        return error_code(err, "session_not_found",
                          "there is no session %s; record one with sbxfs run -s %s --learn",
                          subject->session, subject->session);
    if (!subject->policy->audit_reads &&
        !json_is_true(json_object_get(subject->stored, "learning")))
        return error_set(err, ENODATA,
                         "the reads of session %s were not recorded; do its work again with sbxfs "
                         "run -s %s --learn",
                         subject->session, subject->session);
    /* The log also has closed sessions of that name. */
    json_t *request = json_pack("{ss ss sO}", "op", "log.read", "session", subject->session,
                                "since_ms", json_object_get(subject->stored, "created_ms"));
    const struct client_options options = {.on_event = take_event, .context = lesson};
    autojson json_t *result = client_call_with(subject->client, request, &options, err);
    return result ? 0 : error_value(err->number);
}

/* The hosts that it reached. Listed addresses stay: a name may only resolve to one of those. */
static json_t *network_of(const struct lesson *lesson)
{
    const struct policy_network *own = &lesson->subject->profile->network;
    if (own->mode == NETWORK_HOST || json_object_size(lesson->hosts) == 0)
        return json_string(own->mode == NETWORK_HOST ? "host" : "none");
    autojson json_t *hosts = json_array();
    bool good = true, by_name = false;
    struct host_pattern pattern;
    for (void *at = json_object_iter(lesson->hosts); at;
         at = json_object_iter_next(lesson->hosts, at)) {
        const char *host = json_object_iter_key(at);
        by_name |= host_pattern_parse(host, &pattern, NULL) == 0 && !pattern.is_address;
        good &= json_array_append_new(hosts, json_string(host)) == 0;
    }
    for (size_t i = 0; by_name && i < own->hosts.count; i++) {
        const char *entry = own->hosts.items[i];
        if (host_pattern_parse(entry, &pattern, NULL) == 0 && pattern.is_address &&
            !json_object_get(lesson->hosts, entry))
            good &= json_array_append_new(hosts, json_string(entry)) == 0;
    }
    return good ? json_incref(hosts) : NULL;
}

/* The built-in policy has no file to put a profile in, so for it this is a whole policy. */
static json_t *conclude(struct lesson *lesson)
{
    const struct subject *subject = lesson->subject;
    autojson json_t *profile =
        json_pack("{so sb so}", "allow", needs_allowlist(lesson->needs, &lesson->coarsened), "exec",
                  lesson->used_exec && subject->profile->exec, "network", network_of(lesson));
    autojson json_t *document =
        subject->policy->builtin ? unparse_builtin(subject->policy) : json_object();
    bool good =
        json_object_update_new(profile, unparse_profile(subject->policy, subject->profile)) == 0 &&
        json_object_set_new(document, "profiles",
                            json_pack("{sO}", subject->profile->name, profile)) == 0;
    return good ? json_incref(document) : NULL;
}

static int print(const struct lesson *lesson, json_t *document, bool as_json)
{
    const struct subject *subject = lesson->subject;
    if (as_json) {
        output_json(document);
        return 0;
    }
    printf("# What session %s needed. ", subject->session);
    if (subject->policy->builtin)
        puts("This is a whole policy: save it, and name it with -p.");
    else
        printf("Put it in the policy in place of profile %s.\n", subject->profile->name);
    return unparse_yaml(document, stdout);
}

static int learn(struct lesson *lesson, bool as_json, struct error *err)
{
    const char *session = lesson->subject->session;
    int result = lesson->needs && lesson->hosts ? read_log(lesson, err)
                                                : error_system(err, ENOMEM, "cannot read the log");
    if (result < 0)
        return result;
    autojson json_t *document = conclude(lesson);
    if ((result = document ? print(lesson, document, as_json) : -ENOMEM) < 0)
        return error_system(err, result, "cannot print the profile");
    if (lesson->coarsened)
        report("session %s used too many files to name each; directories stand in for some",
               session);
    if (lesson->left_mounts)
        report("session %s also used paths that are in no mount; add mounts for what --read and "
               "--write gave it",
               session);
    if (lesson->dropped)
        return error_set(err, ENOBUFS,
                         "the log lost %lld records of session %s, so this profile may be too "
                         "narrow; raise limits.audit and record a new session",
                         lesson->dropped, session);
    return 0;
}

static int learn_main(const struct arguments *args)
{
    struct error err;
    autosubject struct subject subject;
    if (subject_open(&subject, arguments_get(args, "policy"), args->operands[0], NULL, &err) < 0)
        return command_fail(&err);
    struct lesson lesson = {&subject, needs_new(&subject), json_object()};
    int result = learn(&lesson, arguments_get(args, "json"), &err);
    needs_free(lesson.needs);
    json_decref(lesson.hosts);
    return result < 0 ? command_fail(&err) : 0;
}

const struct command learn_command = {
    .name = "learn",
    .operands = "SESSION",
    .summary = "print the narrowest profile that covers what a session did",
    .details = "Record the work first:\n"
               "  sbxfs run -s build --learn -- make test && sbxfs learn build",
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {NULL}},
    .min_operands = 1,
    .max_operands = 1,
    .main = learn_main,
};
