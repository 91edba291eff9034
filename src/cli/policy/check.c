#include <string.h>

#include "cli/commands.h"
#include "cli/workspace/output.h"
#include "ipc/workspace.h"
#include "policy/lint/lint.h"

enum {
    SHOWN_MAX = 100
};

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
    struct policy *policy = state_root ? policy_load(file, state_root, &err) : NULL;
    if (!policy)
        return fail(file, &err, as_json);

    autojson json_t *warnings = policy_lint(policy);
    policy_unref(policy);
    autofree char *name = text_escape(file);
    if (!warnings || !name) {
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
