#include "cli/draft/commands.h"

#include "base/program.h"
#include "cli/commands.h"
#include "cli/draft/checkpoints.h"
#include "ipc/review_program.h"

#define PATHS "A PATH is a file or directory, by its path on the host or in the workspace."
#define FLAG_DIGEST                                                                                \
    {                                                                                              \
        "digest", 0, "DIGEST", "refuse unless the draft is as this diff --json showed it"          \
    }

int start_review(const struct arguments *args)
{
    struct error err;
    if (program_exec(DRAFT_REVIEW_PROGRAM, args->argv, &err) == -ENOENT && getenv("SBXFS_RUN"))
        error_fill(&err, EPERM, "",
                   "a session cannot review a draft; its owner runs sbxfs %s outside the sandbox",
                   args->command->name);
    return command_fail(&err);
}

static int start_apply(const struct arguments *args)
{
    if (arguments_get(args, "from") && !arguments_get(args, "branch"))
        return command_usage_error(args, "--from needs --branch");
    if (arguments_get(args, "markers") && arguments_get(args, "branch"))
        return command_usage_error(args, "--branch merges nothing, so it takes no --markers");
    return start_review(args);
}

const struct command diff_command = {
    .name = "diff",
    .operands = "SESSION[@CHECKPOINT] [PATH]...",
    .summary = "show what applying a session's draft would change",
    .details =
        "Prints a patch that `git apply` accepts in the source directory. It leaves out .git\n"
        "and, unless a PATH names them, new files that the source's git ignores, and new\n"
        "directories that ignore themselves.\n" PATHS,
    .flags =
        (const struct flag[]){
            FLAG_POLICY,
            {"against", 0, "SESSION[@CHECKPOINT]", "compare with this draft, not with the source"},
            {"stat", 0, NULL, "count changed lines, and point out changes that can run code"},
            {"name-status", 0, NULL,
             "list paths: A added, M modified, D deleted, R renamed, T type"},
            FLAG_JSON,
            {0},
        },
    .min_operands = 1,
    .max_operands = -1,
    .main = start_review,
};

const struct command review_command = {
    .name = "review",
    .operands = "SESSION [PATH]...",
    .summary = "read a draft on the terminal, and keep or drop each file or hunk",
    .details = "What you keep goes to the source, what you drop leaves the draft, and the rest\n"
               "stays in it. Nothing changes until you confirm; ? lists the keys.\n" PATHS,
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {0}},
    .min_operands = 1,
    .max_operands = -1,
    .main = start_review,
};

const struct command apply_command = {
    .name = "apply",
    .operands = "SESSION [PATH]...",
    .summary = "take a draft's changes into the source",
    .details = "Takes what `sbxfs diff` shows. Text that the host has changed too is merged; on a\n"
               "conflict nothing changes.\n" PATHS "\nWith --branch, it names a repository.",
    .flags =
        (const struct flag[]){
            FLAG_POLICY,
            {"dry-run", 'n', NULL, "say what would be applied, and change nothing"},
            {"markers", 0, NULL, "write conflict markers where both changed the same lines"},
            {"branch", 0, "NAME", "instead, bring the draft's commits in as this new branch"},
            {"from", 0, "REF", "with --branch, take this branch, tag or stash instead of HEAD"},
            FLAG_DIGEST,
            FLAG_JSON,
            {0},
        },
    .min_operands = 1,
    .max_operands = -1,
    .main = start_apply,
};

const struct command discard_command = {
    .name = "discard",
    .operands = "SESSION [PATH]...",
    .summary = "drop a draft's changes",
    .details = "Without a PATH it drops all of them, commits and ignored files too.\n" PATHS,
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_DIGEST, FLAG_JSON, {0}},
    .min_operands = 1,
    .max_operands = -1,
    .main = start_review,
};

const struct command open_command = {
    .name = "open",
    .operands = "SESSION [DIR]",
    .summary = "mount a draft on the host for an editor, and print where",
    .details = "What you save there goes into the draft. No file there can be executed, and git\n"
               "refuses the draft's repositories, whose settings could run the job's code.\n"
               "Unmount it with fusermount3 -u DIR. See sbxfs-drafts(7).",
    .flags =
        (const struct flag[]){
            FLAG_POLICY,
            {"trust", 0, NULL, "let git and programs from the draft run there, unconfined"},
            FLAG_JSON,
            {0},
        },
    .min_operands = 1,
    .max_operands = 2,
    .main = start_review,
};

const struct command undo_command = {
    .name = "undo",
    .summary = "take back the last apply or discard",
    .details =
        "The source is as it was, and the work is in the draft again. If the host has changed\n"
        "one of the files since, nothing changes. Run it again to go further back.",
    .flags =
        (const struct flag[]){
            FLAG_POLICY,
            {"into", 0, "SESSION", "put the work into this session's draft instead"},
            {"forget", 0, NULL, "undo nothing, and drop what was kept for it"},
            FLAG_JSON,
            {0},
        },
    .main = start_review,
};

const struct command update_command = {
    .name = "update",
    .operands = "SESSION",
    .summary = "bring what the source has now into a pinned draft",
    .details =
        "Merges the host's changes into the draft's files, and replays the session's commits\n"
        "on the host's. On a conflict nothing changes. See sbxfs-drafts(7).",
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {0}},
    .min_operands = 1,
    .max_operands = 1,
    .main = start_review,
};

const struct command gc_command = {
    .name = "gc",
    .summary = "remove what has expired, and workspaces whose source is gone",
    .details =
        "It goes through all workspaces of the state directory, and never removes unapplied work.",
    .flags =
        (const struct flag[]){
            {"dry-run", 'n', NULL, "say what would be removed, and change nothing"},
            FLAG_JSON,
            {0},
        },
    .main = start_review,
};

const struct command untaken_command = {
    .name = DRAFT_UNTAKEN_COMMAND,
    .operands = "SESSION",
    .summary = "name the refs of a draft that hold commits which the host lacks",
    .flags = (const struct flag[]){FLAG_POLICY, {0}},
    .min_operands = 1,
    .max_operands = 1,
};

const struct command *const draft_commands[] = {&diff_command,
                                                &review_command,
                                                &apply_command,
                                                &discard_command,
                                                &update_command,
                                                &undo_command,
                                                &checkpoint_command,
                                                &checkpoints_command,
                                                &rewind_command,
                                                &fork_command,
                                                &open_command,
                                                &gc_command,
                                                NULL};
