#include "ipc/query.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/command.h"
#include "base/file.h"
#include "base/program.h"
#include "base/spawn.h"

enum {
    ANSWER_MAX = 1 << 30
};

/* Returns the pipe on which the program answers. */
static int start(char **argv, const json_t *input, pid_t *pid)
{
    autofree char *text = json_dumps(input ?: json_null(), JSON_ENCODE_ANY);
    autoclose int in = text ? file_in_memory(&(struct buffer){text, strlen(text)}) : -ENOMEM;
    int ends[2];
    if (in < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return in < 0 ? in : -errno;
    autoclose int ours = ends[0], theirs = ends[1];
    *pid = spawn_start(&(struct spawn){argv, SPAWN_FDS(in, theirs, SPAWN_NULL)});
    return *pid < 0 ? *pid : steal_fd(&ours);
}

json_t *query_ask(const struct query *query, const struct workspace *workspace, const json_t *input,
                  struct error *err)
{
    autofree char *program = program_find(query->program, err);
    if (!program)
        return NULL;
    char *argv[WORKSPACE_WORDS + 3] = {program, (char *)query->name};
    workspace_to_words(workspace, argv + 2);
    pid_t pid = 0;
    autoclose int output = start(argv, input, &pid);
    if (output < 0) {
        error_system(err, output, "cannot start %s", program);
        return NULL;
    }
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){output, POLLIN}, 1, query->seconds * 1000)) <= 0) {
        /* It is not waited for: one that is stuck in a stalled source cannot even end. */
        kill(pid, SIGKILL);
        error_set(err, ETIMEDOUT, "that takes more than %d seconds", query->seconds);
        return NULL;
    }
    autobuffer struct buffer text = {0};
    int result = file_read_all(output, ANSWER_MAX, &text);
    close_fd(&output);
    spawn_wait(pid, 0);
    autojson json_t *reply = result == 0 ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    json_t *answer = json_object_get(reply, "answer");
    if (!answer)
        error_set(err, EIO, "%s", json_get_string(reply, "error") ?: "its program gave no answer");
    return json_incref(answer);
}

bool query_is(const char *name, int argc, char **argv)
{
    return argc == WORKSPACE_WORDS + 2 && strcmp(argv[1], name) == 0;
}

int query_serve(char **argv, query_answer_fn *answer)
{
    struct workspace workspace;
    workspace_from_words(&workspace, argv + 2);
    struct error err = {.message = "out of memory"};
    autojson json_t *input = json_loadf(stdin, JSON_DECODE_ANY, NULL);
    json_t *result = input ? answer(&workspace, input, &err) : NULL;
    autojson json_t *reply = result ? json_pack("{so}", "answer", result)
                                    : json_pack("{so}", "error", json_text(err.message));
    return command_finish(json_dumpf(reply, stdout, JSON_COMPACT) == 0 ? 0 : EXIT_REFUSED);
}
