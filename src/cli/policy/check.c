#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/workspace/output.h"
#include "ipc/workspace.h"
#include "policy/compose/config.h"
#include "policy/compose/effective.h"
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

static void print_effective(const json_t *items)
{
    enum {
        ALIGNED_MAX = 40
    };
    int width = 0;
    for (size_t i = 0; i < json_array_size(items); i++)
        width = MAX(width, (int)strlen(json_get_string(json_array_get(items, i), "key")));
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        char line[24] = "";
        if (json_get_integer(item, "line"))
            snprintf(line, sizeof line, ":%lld", json_get_integer(item, "line"));
        output_line("%-*s  %-*s  # %s%s", MIN(width, ALIGNED_MAX), json_get_string(item, "key"),
                    ALIGNED_MAX, json_get_string(item, "value"), json_get_string(item, "from"),
                    line);
    }
    fflush(stdout);
}

static void print_json(const char *error, json_t *warnings, json_t *effective)
{
    json_t *items = json_array();
    for (void *at = json_object_iter(warnings); at; at = json_object_iter_next(warnings, at)) {
        json_t *line = json_object_iter_value(at);
        json_array_append_new(items,
                              json_pack("{sO? ss}", "line", json_integer_value(line) ? line : NULL,
                                        "message", json_object_iter_key(at)));
    }
    autojson json_t *object =
        json_pack("{sb so so sO*}", "valid", !error, "error", json_text(error), "warnings", items,
                  "effective", effective);
    output_json(object);
}

/* An error with a position goes out bare, which is how editors know to jump to it. */
static int fail(const char *file, const struct error *err, bool as_json)
{
    autofree char *escaped = text_escape(err->message);
    if (as_json)
        print_json(err->message, NULL, NULL);
    else if (escaped && text_starts_with(err->message, file) && err->message[strlen(file)] == ':')
        fprintf(stderr, "%s\n", escaped);
    else
        report("%s", err->message);
    return EXIT_REFUSED;
}

/* `file` may be NULL, or a directory, for the built-in policy. */
static struct policy *load(const char *file, struct error *err)
{
    autofree char *state_root = workspace_state_root(err);
    if (!state_root)
        return NULL;
    struct stat st;
    if (file && !(stat(file, &st) == 0 && S_ISDIR(st.st_mode)))
        return policy_load(file, state_root, err);
    if (file)
        return policy_builtin(file, state_root, err);
    autofree char *root = policy_builtin_root(".", err);
    return root ? policy_builtin(root, state_root, err) : NULL;
}

static int check_main(const struct arguments *args)
{
    const char *flag = arguments_get(args, "policy"), *variable = getenv("SBXFS_POLICY");
    const char *file = args->operand_count     ? args->operands[0]
                       : flag                  ? flag
                       : variable && *variable ? variable
                                               : NULL;
    bool as_json = arguments_get(args, "json"), lists = arguments_get(args, "effective");
    if ((file ? !*file : !lists) || (flag && args->operand_count))
        return command_usage_error(args, "name one policy file, or . for your config");
    struct error err;
    autofree char *config = config_path();
    struct policy *policy = load(file, &err);
    if (!policy)
        return fail(config && text_starts_with(err.message, config) ? config : file ?: "", &err, as_json);
    if (policy->builtin)
        file = config && access(config, F_OK) == 0 ? config : "the built-in policy";

    autojson json_t *effective = lists ? policy_effective(policy) : NULL;
    autojson json_t *warnings = policy_lint(policy);
    policy_unref(policy);
    autofree char *name = text_escape(file);
    if (!warnings || !name || (lists && !effective)) {
        error_fill_system(&err, ENOMEM, "cannot check %s", file);
        return fail("", &err, as_json);
    }
    if (as_json) {
        print_json(NULL, warnings, effective);
    } else {
        print_effective(effective);
        print_text(name, warnings);
    }
    return json_object_size(warnings) && arguments_get(args, "strict") ? EXIT_REFUSED : 0;
}

const struct command check_command = {
    .name = "check",
    .operands = "[POLICY]",
    .summary = "validate a policy, and warn of what its rules cannot protect",
    .details = "For a directory, or with --effective and no policy, it checks the built-in policy\n"
               "with your config.\n"
               "An error is FILE:LINE:COLUMN: message, and exits 1. For the warnings it looks\n"
               "through every source.",
    .flags =
        (const struct flag[]){
            {"policy", 'p', "POLICY", "the same as the operand (default: $SBXFS_POLICY)"},
            {"effective", 0, NULL, "print everything in force, and where each line came from"},
            {"strict", 0, NULL, "exit 1 on a warning too"},
            FLAG_JSON,
            {NULL},
        },
    .max_operands = 1,
    .main = check_main,
};
