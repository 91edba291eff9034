/* sbxfs-review: `sbxfs diff`, `apply` and `discard`, and `recover WORKSPACE` for any command. */
#include <string.h>

#include "base/path.h"
#include "cli/box/progress.h"
#include "cli/draft/actions.h"
#include "cli/draft/checkpoints.h"
#include "cli/draft/commands.h"
#include "draft/review/apply/journal.h"
#include "draft/review/count.h"
#include "draft/review/draft_session.h"
#include "draft/review/progress.h"
#include "ipc/review_program.h"
#include "store/reserve.h"

static int recover(const char *workspace)
{
    struct error err;
    autofree char *root = path_parent(workspace);
    autoloan struct reserve_loan loan = reserve_borrow(root);
    autoclose int lock = journal_lock(workspace, &err);
    return lock < 0 || draft_session_recover(workspace, &err) < 0 ? command_fail(&err) : 0;
}

static struct reserve_loan borrow_room(void)
{
    autofree char *root = workspace_state_root(NULL);
    return reserve_borrow(root);
}

static void show_progress(const char *what, size_t done, size_t total)
{
    if (what)
        progress_show("%s: %zu of %zu", what, done, total);
    else
        progress_clear();
}

/* They write a journal and what is left of the draft before they remove anything. */
static int change_with_room(const struct arguments *args)
{
    autoloan struct reserve_loan loan = borrow_room();
    if (isatty(STDERR_FILENO))
        review_progress_start(show_progress);
    if (args->command == &gc_command)
        return gc_main(args);
    if (args->command == &undo_command)
        return undo_main(args);
    return args->command == &apply_command ? apply_main(args) : discard_main(args);
}

/* Either may be how the owner frees a disk that the session has filled. */
static int shrink_with_room(const struct arguments *args)
{
    autoloan struct reserve_loan loan = borrow_room();
    return args->command == &rewind_command ? rewind_main(args) : checkpoint_remove_main(args);
}

static int diff_with_room(const struct arguments *args)
{
    autoworkspace struct workspace workspace = {0};
    if (workspace_locate(&workspace, arguments_get(args, "policy"), NULL, NULL) == 0)
        diff_make_room(&workspace);
    return args->command == &review_command ? review_main(args) : diff_main(args);
}

static int dispatch(int argc, char **argv)
{
    static const struct {
        const struct command *command;
        int (*main)(const struct arguments *args);
    } table[] = {
        {&diff_command, diff_with_room},
        {&apply_command, change_with_room},
        {&discard_command, change_with_room},
        {&open_command, open_main},
        {&review_command, diff_with_room},
        {&undo_command, change_with_room},
        {&untaken_command, untaken_main},
        {&update_command, update_main},
        {&gc_command, change_with_room},
        {&checkpoint_command, checkpoint_main},
        {&checkpoints_command, shrink_with_room},
        {&rewind_command, shrink_with_room},
        {&fork_command, fork_main},
    };
    if (argc == 3 && strcmp(argv[1], "recover") == 0)
        return recover(argv[2]);
    if (argc >= 4 && strcmp(argv[1], DRAFT_PIN_COMMAND) == 0)
        return pin_main(argv + 2);
    if (argc == 4 && strcmp(argv[1], DRAFT_SAVE_COMMAND) == 0)
        return save_main(argv[2], argv[3]);
    if (argc == 2 + WORKSPACE_WORDS && strcmp(argv[1], DRAFT_REQUEST_COMMAND) == 0)
        return request_main(argv + 2);
    for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
        if (command_match(table[i].command, argc, argv))
            return command_run(table[i].command, table[i].main, argc, argv, 2);
    }
    report("this program is started by sbxfs diff, apply and discard");
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (query_is(DRAFT_COUNT_QUERY, argc, argv))
        return query_serve(argv, count_draft);
    return command_finish(dispatch(argc, argv));
}
