/* Carrying out a request for the sidecar; see DRAFT_REQUEST_COMMAND. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json_large.h"
#include "base/number.h"
#include "base/path.h"
#include "cli/draft/actions.h"
#include "cli/draft/commands.h"
#include "draft/checkpoint/session.h"
#include "draft/review/requester.h"
#include "ipc/review_program.h"
#include "store/reserve.h"

enum {
    DIFF_MIB = 32,
    MEMORY_MIB = 2048,
    STATM_DATA_FIELD = 6,
    /* Of each list in any other answer, which the journal may have to store. */
    LIST_BYTES_MAX = 1 << 20,
    NOTES_MAX = 100,
    LOG_LINES_MAX = 10,
};

static size_t json_size(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

static int run_diff(const json_t *request, char *const *operands, json_t **object,
                    struct error *err)
{
    const struct diff_options options = {json_get_string(request, "checkpoint"),
                                         .with_patch = json_get_bool(request, "patch")};
    diff_make_room(requester.workspace);
    int result = diff_action(NULL, operands, &options, object, err);
    if (result == 0 && json_size(*object) > (size_t)DIFF_MIB << 20)
        result = error_code(err, "limit_exceeded",
                            "the diff has more than %d MiB as JSON; narrow \"paths\"", DIFF_MIB);
    if (result < 0)
        json_decref(steal_pointer(object));
    return result;
}

static int run_apply(const json_t *request, char *const *operands, json_t **object,
                     struct error *err)
{
    const struct apply_options options = {
        json_get_string(request, "branch"), json_get_string(request, "from"),
        json_get_string(request, "digest"), json_get_bool(request, "dry_run"),
        json_get_bool(request, "markers"),
    };
    return apply_action(NULL, operands, &options, object, err);
}

static int run_discard(const json_t *request, char *const *operands, json_t **object,
                       struct error *err)
{
    return discard_action(NULL, operands, json_get_string(request, "digest"), object, err);
}

static int run_update(const json_t *request, char *const *operands, json_t **object,
                      struct error *err)
{
    return update_action(NULL, operands, json_get_string(request, "digest"), object, err);
}

static int run_undo(const json_t *request UNUSED, char *const *operands UNUSED, json_t **object,
                    struct error *err)
{
    return undo_action(NULL, NULL, false, object, err);
}

static int run_rewind(const json_t *request, char *const *operands, json_t **object,
                      struct error *err)
{
    DRAFT_SESSION(session);
    if (draft_session_open(&session, NULL, operands, true, err) == 0)
        *object = session_rewind(&session, json_get_string(request, "checkpoint"), NULL, err);
    return *object ? 0 : error_value(err->number);
}

static int run_fork(const json_t *request, char *const *operands, json_t **object,
                    struct error *err)
{
    DRAFT_SESSION(session);
    if (draft_session_open(&session, NULL, operands, false, err) == 0)
        *object = session_fork(&session, json_get_string(request, "checkpoint"),
                               json_get_string(request, "to"), NULL, err);
    return *object ? 0 : error_value(err->number);
}

static const struct action {
    const char *op;
    int (*run)(const json_t *request, char *const *operands, json_t **object, struct error *err);
    bool changes;
    bool borrows_room; /* as the command does */
} actions[] = {
    {"draft.diff", run_diff},
    {"draft.apply", run_apply, true, true},
    {"draft.discard", run_discard, true, true},
    {"draft.update", run_update, true},
    {"draft.undo", run_undo, true, true},
    {"checkpoint.rewind", run_rewind, true, true},
    {"session.fork", run_fork, true},
};

static void stop_giving_up(void)
{
    signal(DRAFT_GIVE_UP_SIGNAL, SIG_IGN);
}

/* The sidecar allows such a request to be ended at any time. */
static bool only_reads(const struct action *action, const json_t *request)
{
    return !action->changes || json_get_bool(request, "dry_run");
}

static int run(const struct action *action, const json_t *request, json_t **object,
               struct error *err)
{
    const json_t *paths = json_object_get(request, "paths");
    autofree char **operands = calloc(json_array_size(paths) + 2, sizeof *operands);
    if (!operands)
        return error_set(err, ENOMEM, "out of memory");
    operands[0] = (char *)json_get_string(request, "session");
    for (size_t i = 0; i < json_array_size(paths); i++)
        operands[i + 1] = (char *)json_string_value(json_array_get(paths, i));
    requester.on_locked = only_reads(action, request) ? NULL : stop_giving_up;
    autoloan struct reserve_loan loan =
        reserve_borrow(action->borrows_room ? requester.workspace->root : NULL);
    return action->run(request, operands, object, err);
}

/* What has been done must be reported, however much it was. Conflicts are the last to be cut. */
static void shorten_list(json_t *object, const char *name)
{
    const json_t *list = json_object_get(object, name);
    if (!list || json_size(list) <= LIST_BYTES_MAX)
        return;
    json_t *kept = json_array();
    size_t bytes = 0;
    for (int conflicts = 1; conflicts >= 0; conflicts--) {
        for (size_t i = 0; i < json_array_size(list) && bytes < LIST_BYTES_MAX; i++) {
            json_t *item = json_array_get(list, i);
            if ((json_get_string(item, "conflict") != NULL) == conflicts &&
                (bytes += json_size(item) + 1) < LIST_BYTES_MAX)
                json_array_append(kept, item);
        }
    }
    autofree char *key = text_format("%s_omitted", name);
    json_object_set_new(object, key,
                        json_integer((json_int_t)(json_array_size(list) - json_array_size(kept))));
    json_object_set_new(object, name, kept);
}

/* `reports` is what report() has printed, which may name paths of the host. */
static void finish_notes(char *reports, json_t *log)
{
    json_t *notes = requester.notes;
    size_t omitted = 0;
    for (char *line; (line = strsep(&reports, "\n"));) {
        line += text_starts_with(line, "sbxfs: ") ? strlen("sbxfs: ") : 0;
        if (*line && json_array_size(log) < LOG_LINES_MAX)
            json_array_append_new(requester.is_confined ? log : notes, json_text(line));
    }
    for (; json_array_size(notes) > NOTES_MAX; omitted++)
        json_array_remove(notes, json_array_size(notes) - 1);
    if (omitted)
        requester_note("and %zu more notes", omitted);
    if (json_array_size(log))
        requester_note("there are warnings that only the workspace's owner can read, in the "
                       "session's log");
}

/* Messages with these codes are written for any requester. */
static bool is_public(const struct error *err)
{
    return *err->code &&
           text_has_word("checkpoint_not_found draft_busy draft_changed draft_conflict "
                         "invalid_request limit_exceeded nothing_to_undo session_conflict "
                         "session_forbidden session_not_found session_not_ready",
                         err->code);
}

/* A transaction that could be neither finished nor undone leaves its journal. */
static bool has_had_effect(const struct action *action, const json_t *object,
                           const struct error *err)
{
    autofree char *journal = path_join(requester.workspace->dir, DRAFT_JOURNAL);
    if (action->run == run_apply && json_array_size(json_object_get(object, "branches")))
        return true;
    return action->changes && !is_public(err) &&
           (err->number == ECONNRESET || !journal || access(journal, F_OK) == 0);
}

static json_t *describe_failure(const struct action *action, json_t *object, struct error *err,
                                json_t *log)
{
    bool had_effect = has_had_effect(action, object, err);
    if (requester.is_confined && !is_public(err)) {
        json_array_append_new(log, json_text(err->message));
        error_fill(err, err->number, "", "%s failed: %s; the session's log says more", action->op,
                   strerror(err->number));
    }
    return json_pack("{ss so sO* sb sO}", "code", err->code, "message", json_text(err->message),
                     "details", json_object_size(object) ? object : NULL, "had_effect", had_effect,
                     "log", log);
}

static json_t *answer(const struct action *action, const json_t *request)
{
    autofree char *reports = NULL;
    size_t length;
    FILE *original = stderr, *captured = open_memstream(&reports, &length);
    if (!captured)
        return NULL;
    autojson json_t *object = NULL, *log = json_array();
    struct error err = {0};
    stderr = captured;
    int result = run(action, request, &object, &err);
    stderr = original;
    fclose(captured);
    finish_notes(reports, log);
    object = object ?: json_object();
    if (action->changes) {
        shorten_list(object, "items");
        shorten_list(object, "conflicts");
    }
    if (result == 0 || json_array_size(requester.notes))
        json_object_set(object, "notes", requester.notes);
    return result < 0 ? describe_failure(action, object, &err, log)
                      : json_pack("{sO sO}", "result", object, "log", log);
}

/* No limit of the session covers this process. A sanitizer has mapped terabytes by now. */
static void limit_memory(void)
{
    uint64_t pages = 0;
    struct rlimit limit;
    autobuffer struct buffer text = {0};
    autoclose int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    const char *at = fd >= 0 && file_read_all(fd, 4096, &text) == 0 ? text.data : NULL;
    for (int i = 0; at && i < STATM_DATA_FIELD && number_scan(&at, 10, UINT64_MAX, &pages) == 0;
         i++)
        at += *at == ' ';
    uint64_t bytes = pages * (uint64_t)getpagesize() + ((uint64_t)MEMORY_MIB << 20);
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && bytes < limit.rlim_cur) {
        limit.rlim_cur = (rlim_t)bytes;
        setrlimit(RLIMIT_DATA, &limit);
    }
}

int request_main(char **workspace_words)
{
    static struct workspace workspace;
    workspace_from_words(&workspace, workspace_words);
    autojson json_t *input = json_loadf(stdin, 0, NULL), *notes = json_array();
    const json_t *request = json_object_get(input, "request");
    requester = (struct requester){
        &workspace,
        (uint64_t)json_get_integer(input, "session"),
        json_get_string(input, "client"),
        json_get_bool(input, "is_confined"),
        json_object_get(input, "mounts"),
        json_object_get(input, "user"),
        notes,
    };
    /* The sidecar's own would keep other users from the objects and refs of a new branch. */
    umask(022);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    unsigned seconds = (unsigned)json_get_integer(input, "seconds");
    alarm(seconds);
    if (seconds)
        limit_memory();
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        if (strcmp(actions[i].op, json_get_string(request, "op") ?: "") != 0)
            continue;
        autojson json_t *top = answer(&actions[i], request);
        autobuffer struct buffer text = {0};
        json_large_dump(&text, top);
        return text.failed || fwrite(text.data, 1, text.length, stdout) != text.length;
    }
    return EXIT_USAGE;
}
