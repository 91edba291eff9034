/* sbxfs undo. */
#include "draft/review/undo/undo.h"

#include "cli/draft/actions.h"
#include "cli/draft/commands.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"

enum {
    REFUSALS_SHOWN_MAX = 100
};

static void report_refusals(const json_t *refusals)
{
    size_t count = json_array_size(refusals);
    for (size_t i = 0; i < count && i < REFUSALS_SHOWN_MAX; i++) {
        const json_t *item = json_array_get(refusals, i);
        const char *path = json_get_string(item, "path");
        report("%s%s%s: %s", json_get_string(item, "source"), *path ? "/" : "", path,
               json_get_string(item, "why"));
    }
    if (count > REFUSALS_SHOWN_MAX)
        report("and %zu more, which --json lists", count - REFUSALS_SHOWN_MAX);
}

static json_t *describe(const struct undo *undo, bool is_undone)
{
    const struct record *record = &undo->record;
    json_t *branches = json_array();
    EACH_ELEMENT (const struct made_branch, made, &record->branches) {
        autofree char *path = requester_path(made->repository);
        json_array_append_new(branches,
                              json_pack("{so so so}", "repository", json_text(path), "branch",
                                        json_text(made->name), "commit", json_text(made->commit)));
    }
    return json_pack(
        "{so ss? sb so? so so}", "session", json_text(undo->operands[0] ?: record->session),
        "command", record->session ? record_command(record) : NULL, "undone", is_undone, "changes",
        record->changes ? json_integer((json_int_t)record->changes) : NULL, "branches", branches,
        "conflicts", undo->refusals ? json_incref(undo->refusals) : json_array());
}

static void print_undone(const struct undo *undo)
{
    const struct record *record = &undo->record;
    const struct output out = {stdout, true};
    EACH_ELEMENT (const struct made_branch, made, &record->branches) {
        output_print(&out, NULL, "removed branch %s in %s", made->name, made->repository);
        putchar('\n');
    }
    printf("undid the %s", record_command(record));
    if (record->changes)
        printf(" of %zu change%s", (size_t)record->changes, plural(record->changes));
    printf("; the work is in the draft of session %s\n", undo->operands[0]);
}

static void print_forgotten(const struct record *record)
{
    if (record->session)
        printf("the last %s of session %s can no longer be undone\n", record_command(record),
               record->session);
    else
        puts("dropped the damaged undo record");
}

int undo_action(const char *policy, const char *into, bool forgets, json_t **object,
                struct error *err)
{
    UNDO(undo);
    int result = forgets ? undo_forget(&undo, policy, err) : undo_last(&undo, policy, into, err);
    if (result == -ECANCELED && !requester_is_request())
        report_refusals(undo.refusals);
    if (object && (result == 0 || result == -ECANCELED))
        *object = describe(&undo, result == 0 && !forgets);
    else if (result == 0 && forgets)
        print_forgotten(&undo.record);
    else if (result == 0)
        print_undone(&undo);
    if (result == 0 && undo.needs_update)
        requester_note("the draft's snapshot may still have what was applied; to renew it, run: "
                       "sbxfs update %s",
                       undo.operands[0]);
    return result;
}

int undo_main(const struct arguments *args)
{
    const char *into = arguments_get(args, "into");
    bool forgets = arguments_get(args, "forget");
    if (forgets && into)
        return command_usage_error(args, "give only one of --forget and --into");
    autojson json_t *object = NULL;
    struct error err;
    int result = undo_action(arguments_get(args, "policy"), into, forgets,
                             arguments_get(args, "json") ? &object : NULL, &err);
    return action_finish(result, object, &err);
}
