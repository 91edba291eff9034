#include "policy/learn/learn.h"
#include "cli/commands.h"
#include "cli/policy/session_view.h"
#include "cli/workspace/output.h"
#include "policy/learn/unparse.h"

static int take_event(void *learner, const json_t *event, struct error *err)
{
    int result = learner_add(learner, json_object_get(event, "record"));
    return result < 0 ? error_system(err, result, "cannot read the log") : 0;
}

static int read_log(const struct session_view *view, struct learner *learner, struct error *err)
{
    if (!view->stored)
        return error_code(err, "session_not_found",
                          "there is no session %s; record one with sbxfs run -s %s --learn",
                          view->session, view->session);
    if (!view->policy->audit_reads && !json_get_bool(view->stored, "learning"))
        return error_set(err, ENODATA,
                         "the reads of session %s were not recorded; do its work again with sbxfs "
                         "run -s %s --learn",
                         view->session, view->session);
    /* The log also has closed sessions of that name. */
    json_t *request = json_pack("{ss ss sO}", "op", "log.read", "session", view->session,
                                "since_ms", json_object_get(view->stored, "created_ms"));
    const struct client_options options = {.on_event = take_event, .context = learner};
    autojson json_t *result = client_call_with(view->client, request, &options, err);
    return result ? 0 : error_value(err->number);
}

static int print(const struct session_view *view, json_t *document, bool as_json)
{
    if (as_json) {
        output_json(document);
        return 0;
    }
    printf("# What session %s needed. ", view->session);
    if (view->policy->builtin)
        puts("This is a whole policy: save it, and name it with -p.");
    else
        printf("Put it in the policy in place of profile %s.\n", view->profile->name);
    return unparse_yaml(document, stdout);
}

static int learn(const struct session_view *view, struct learner *learner, bool as_json,
                 struct error *err)
{
    const char *session = view->session;
    if (learner_init(learner, view->judge, &view->narrowed) < 0)
        return error_system(err, ENOMEM, "cannot read the log");
    int result = read_log(view, learner, err);
    if (result < 0)
        return result;
    autojson json_t *document = learner_result(learner);
    if ((result = document ? print(view, document, as_json) : -ENOMEM) < 0)
        return error_system(err, result, "cannot print the profile");
    if (learner->coarsened)
        report("session %s used too many files to name each; directories stand in for some",
               session);
    if (learner->left_mounts)
        report("session %s also used paths that are in no mount; add mounts for what --read and "
               "--write gave it",
               session);
    if (learner->dropped)
        return error_set(err, ENOBUFS,
                         "the log lost %lld records of session %s, so this profile may be too "
                         "narrow; raise limits.audit and record a new session",
                         learner->dropped, session);
    return 0;
}

static int learn_main(const struct arguments *args)
{
    struct error err;
    autoview struct session_view view;
    if (session_view_open(&view, arguments_get(args, "policy"), args->operands[0], NULL, &err) < 0)
        return command_fail(&err);
    AUTO(learner_clear) struct learner learner = {0};
    return learn(&view, &learner, arguments_get(args, "json"), &err) < 0 ? command_fail(&err) : 0;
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
