#include "cli/policy/check.h"

#include <stdarg.h>
#include <string.h>

#include "base/path.h"
#include "cli/policy/commands.h"
#include "cli/workspace/output.h"
#include "ipc/workspace.h"
#include "policy/parse/allow.h"
#include "policy/parse/pattern.h"

enum {
    SHOWN_MAX = 100
};

void check_warn(struct check *check, unsigned line, const char *format, ...)
{
    autofree char *raw = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&raw, format, args) < 0)
        raw = NULL;
    va_end(args);
    autofree char *message = raw ? text_escape(raw) : NULL;
    check->failed |=
        !message || json_object_set_new(check->warnings, message, json_integer(line)) < 0;
}

/* `inner` shows a part of `outer` again, unless it lies just where `outer` has that part. */
static void check_exposure(struct check *check, const struct policy_mount *outer,
                           const struct policy_mount *inner)
{
    autofree char *shown = mount_shows(outer, inner->source);
    if (shown && policy_find_mount(check->policy, shown) == outer)
        check_warn(check, inner->line,
                   "mount %s exposes the same source as %s; access and rules for one path do not "
                   "hold for the other",
                   inner->path, shown);
}

static void check_sources(struct check *check)
{
    const struct policy *policy = check->policy;
    const struct policy_mount *end = policy->mounts + policy->mount_count;
    for (const struct policy_mount *outer = policy->mounts; outer < end; outer++) {
        if (outer->type != MOUNT_DIR)
            continue;
        for (const struct policy_mount *inner = policy->mounts; inner < end; inner++)
            if (inner->type == MOUNT_DIR &&
                (inner > outer || strcmp(inner->source, outer->source) != 0))
                check_exposure(check, outer, inner);
    }
}

/* The commonest slip: in gitignore, a leading slash means the top of the project. */
static void check_rules(struct check *check)
{
    size_t count;
    const struct rule *rule = policy_rules(policy_data(check->policy), &count);
    for (; count--; rule++) {
        if (rule->list == LIST_FIXED || rule->pattern[*rule->pattern == '!'] != '/')
            continue;
        autobuffer struct buffer path = {0};
        pattern_literal_start(rule->pattern, &path);
        check->failed |= path.failed;
        if (path.length &&
            allow_check(check->policy, &(struct policy_allow){path.data}, 1, NULL) < 0)
            check_warn(check, rule->line,
                       "the rule \"%s\" matches nothing, as %s is in no mount; a pattern that "
                       "starts with / is a whole workspace path",
                       rule->pattern, path.data);
    }
}

static void check_credentials(struct check *check)
{
    for (size_t i = 0; i < check->policy->credential_count; i++) {
        const struct policy_credential *credential = &check->policy->credentials[i];
        if (access(credential->file, R_OK) < 0)
            check_warn(check, 0, "credential %s: cannot read %s: %s", credential->name,
                       credential->file, strerror(errno));
    }
}

static void print_text(const char *name, json_t *warnings)
{
    size_t count = json_object_size(warnings), shown = 0;
    void *at = json_object_iter(warnings);
    for (; at && shown < SHOWN_MAX; at = json_object_iter_next(warnings, at), shown++) {
        json_int_t line = json_integer_value(json_object_iter_value(at));
        if (line)
            fprintf(stderr, "%s:%lld: warning: %s\n", name, line, json_object_iter_key(at));
        else
            fprintf(stderr, "%s: warning: %s\n", name, json_object_iter_key(at));
    }
    if (at)
        fprintf(stderr, "%s: %zu more warnings; --json lists all\n", name, count - shown);
    if (count)
        printf("%s: valid, with %zu warning%s\n", name, count, count == 1 ? "" : "s");
    else
        printf("%s: valid\n", name);
}

static void print_json(const char *error, json_t *warnings)
{
    json_t *items = json_array();
    for (void *at = json_object_iter(warnings); at; at = json_object_iter_next(warnings, at)) {
        json_t *line = json_object_iter_value(at);
        json_array_append_new(items,
                              json_pack("{sO? ss}", "line", json_integer_value(line) ? line : NULL,
                                        "message", json_object_iter_key(at)));
    }
    autojson json_t *object =
        json_pack("{sb so so}", "valid", !error, "error", json_text(error), "warnings", items);
    output_json(object);
}

/* An error with a position goes out bare, which is how editors know to jump to it. */
static int fail(const char *file, const struct error *err, bool as_json)
{
    autofree char *escaped = text_escape(err->message);
    if (as_json)
        print_json(err->message, NULL);
    else if (escaped && text_starts_with(err->message, file) && err->message[strlen(file)] == ':')
        fprintf(stderr, "%s\n", escaped);
    else
        report("%s", err->message);
    return EXIT_REFUSED;
}

static int check_main(const struct arguments *args)
{
    const char *flag = arguments_get(args, "policy");
    const char *file = args->operand_count ? args->operands[0]
                       : flag              ? flag
                                           : getenv("SBXFS_POLICY");
    if (!file || !*file || (flag && args->operand_count))
        return command_usage_error(args, "name one policy file");
    bool as_json = arguments_get(args, "json");
    struct error err;
    autofree char *state_root = workspace_state_root(&err);
    struct check check = {state_root ? policy_load(file, state_root, &err) : NULL};
    if (!check.policy)
        return fail(file, &err, as_json);

    autojson json_t *warnings = check.warnings = json_object();
    check_sources(&check);
    check_rules(&check);
    check_credentials(&check);
    check_files(&check);
    policy_unref(check.policy);
    autofree char *name = text_escape(file);
    if (check.failed || !name) {
        error_fill_system(&err, ENOMEM, "cannot check %s", file);
        return fail(file, &err, as_json);
    }
    if (as_json)
        print_json(NULL, warnings);
    else
        print_text(name, warnings);
    return json_object_size(warnings) && arguments_get(args, "strict") ? EXIT_REFUSED : 0;
}

const struct command check_command = {
    .name = "check",
    .operands = "POLICY",
    .summary = "validate a policy, and warn of what its rules cannot protect",
    .details = "An error is FILE:LINE:COLUMN: message, and exits 1. For the warnings it looks\n"
               "through every source.",
    .flags =
        (const struct flag[]){
            {"policy", 'p', "POLICY", "the same as the operand (default: $SBXFS_POLICY)"},
            {"strict", 0, NULL, "exit 1 on a warning too"},
            FLAG_JSON,
            {NULL},
        },
    .max_operands = 1,
    .main = check_main,
};
