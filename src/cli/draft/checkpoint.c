/* sbxfs checkpoint, rewind and fork, and the checkpoints that the sidecar has sbxfs-review take. */
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "cli/box/progress.h"
#include "cli/draft/checkpoints.h"
#include "cli/draft/commands.h"
#include "cli/workspace/output.h"
#include "draft/checkpoint/session.h"
#include "draft/review/apply/journal.h"

enum {
    PROGRESS_MS = 250,
    LARGE_BYTES = 64 << 20,
    LOCK_SECONDS = 10,
};

void checkpoint_progress(uint64_t files, uint64_t bytes)
{
    static int64_t due;
    int64_t now = clock_monotonic_ms();
    if (bytes >= LARGE_BYTES)
        progress_show("copying file %ju, of %s", (uintmax_t)files, progress_size(bytes).text);
    else if (due && now >= due)
        progress_show("copying file %ju", (uintmax_t)files);
    if (now >= due)
        due = now + PROGRESS_MS;
}

const char *checkpoint_split(char *operand)
{
    char *at = strchr(operand, '@');
    if (at)
        *at = '\0';
    return at ? at + 1 : NULL;
}

static bool open_session(struct draft_session *session, const struct arguments *args,
                         bool to_change, struct error *err)
{
    return draft_session_open(session, arguments_get(args, "policy"), args->operands, to_change,
                              err) == 0;
}

/* Takes over `result`. */
static int finish(const struct arguments *args, json_t *result, void (*print)(const json_t *result),
                  const struct error *err)
{
    autojson json_t *owned = result;
    progress_clear();
    if (!owned)
        return command_fail(err);
    (arguments_get(args, "json") ? output_json : print)(owned);
    return 0;
}

int checkpoint_main(const struct arguments *args)
{
    DRAFT_SESSION(session);
    struct error err;
    json_t *result =
        open_session(&session, args, false, &err)
            ? session_checkpoint(&session, args->operands[1], checkpoint_progress, &err)
            : NULL;
    return finish(args, result, checkpoint_print_taken, &err);
}

static json_int_t number_in(const json_t *result)
{
    return json_get_integer(json_object_get(result, "checkpoint"), "number");
}

static void print_removed(const json_t *result)
{
    printf("removed checkpoint %" JSON_INTEGER_FORMAT "\n", number_in(result));
}

int checkpoint_remove_main(const struct arguments *args)
{
    DRAFT_SESSION(session);
    struct error err;
    json_t *result = open_session(&session, args, false, &err)
                         ? session_remove_checkpoint(&session, arguments_get(args, "remove"), &err)
                         : NULL;
    return finish(args, result, print_removed, &err);
}

static void print_rewound(const json_t *result)
{
    size_t files = (size_t)json_get_integer(result, "files");
    printf("rewound %zu file%s to checkpoint %" JSON_INTEGER_FORMAT
           "; to take that back, run: sbxfs rewind %s %" JSON_INTEGER_FORMAT "\n",
           files, plural(files), number_in(result), output_text(result, "session"),
           json_get_integer(result, "previous"));
}

int rewind_main(const struct arguments *args)
{
    DRAFT_SESSION(session);
    struct error err;
    json_t *result = open_session(&session, args, true, &err)
                         ? session_rewind(&session, args->operands[1], checkpoint_progress, &err)
                         : NULL;
    return finish(args, result, print_rewound, &err);
}

static void print_forked(const json_t *result)
{
    printf("made session %s from checkpoint %" JSON_INTEGER_FORMAT " of %s\n",
           output_text(result, "session"), number_in(result), output_text(result, "from"));
}

int fork_main(const struct arguments *args)
{
    const char *checkpoint = checkpoint_split(args->operands[0]);
    DRAFT_SESSION(session);
    struct error err;
    json_t *result =
        open_session(&session, args, false, &err)
            ? session_fork(&session, checkpoint, args->operands[1], checkpoint_progress, &err)
            : NULL;
    return finish(args, result, print_forked, &err);
}

/* The lock is let go at once, so that a session cannot keep its owner's commands waiting. */
static int pin_first(const char *workspace, const json_t *request, struct daemon_client *daemon,
                     struct error *err)
{
    autoclose int lock = journal_lock(workspace, err);
    return lock < 0 ? lock
                    : draft_session_recover(workspace, err)
                          ?: checkpoint_pin(workspace, json_object_get(request, "session"), daemon, err);
}

/* A command of the owner that is suspended with the lock must not hold up the session's. */
static int open_soon(struct history *history, const char *workspace, uint64_t session,
                     struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(LOCK_SECONDS);
    int result = history_open(history, workspace, session, true, err);
    alarm(0);
    return result;
}

static json_t *save(const char *workspace, const json_t *request, struct daemon_client *daemon,
                    struct error *err)
{
    const struct taking taking = {
        json_get_string(request, "when") ?: WHEN_ASKED,
        json_get_string(request, "name"),
        json_object_get(request, "command"),
        .is_unused = json_get_bool(request, "is_unused"),
    };
    uint64_t session = (uint64_t)json_get_integer(json_object_get(request, "session"), "id");
    HISTORY(history);
    int result =
        strcmp(taking.when, WHEN_ASKED) == 0 ? pin_first(workspace, request, daemon, err) : 0;
    result = result ?: open_soon(&history, workspace, session, err)
        ?: checkpoint_take(&history, daemon, &taking, err);
    return result < 0 ? NULL : history_describe(&history, history_current(&history));
}

int save_main(const char *workspace, const char *text)
{
    autojson json_t *request = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!request)
        return EXIT_USAGE;
    struct error err = {ENOMEM, "", "out of memory"};
    struct daemon_client *daemon = daemon_connect(workspace, &err);
    json_t *item = daemon ? save(workspace, request, daemon, &err) : NULL;
    daemon_disconnect(daemon);
    autojson json_t *answer = item ? json_pack("{so}", "checkpoint", item)
                                   : json_pack("{si ss so}", "number", err.number, "code", err.code,
                                               "message", json_text(err.message));
    output_json(answer);
    return !item;
}
