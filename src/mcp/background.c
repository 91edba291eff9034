/* Background commands: their start, the tools output and stop, and their end with the server. */
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "ipc/inside.h"
#include "mcp/command.h"

enum {
    COMMAND_LIMIT = 100000, /* in a server's life; only those in use take memory */
    START_SECONDS = 2,      /* long enough for an interpreter to start and fail */
    STOP_SECONDS = 30,
    WAIT_LIMIT_SECONDS = 600,
};

/* A failing command ends just after its last words, and one answer should have both. */
static const double settle_seconds = 0.2;

struct background_command {
    struct inside_id exec;
    char title[80];
    _Atomic json_int_t offset; /* of the output that has not been shown */
    atomic_bool is_live;       /* it was asked for, and has not been seen to end */
};

/* Each call has a process of its own, so this is shared memory. A command's id is its index + 1. */
static struct {
    atomic_size_t count;
    struct background_command commands[COMMAND_LIMIT];
} * table;

static pid_t cleaner;
static int cleaner_pipe = -1;

static size_t command_count(void)
{
    size_t count = table->count;
    return MIN(count, COMMAND_LIMIT);
}

static size_t id_of(const struct background_command *command)
{
    return (size_t)(command - table->commands) + 1;
}

/* The result of an operation on the command. It takes over `fields`, which may be NULL. */
static json_t *ask(struct background_command *command, const char *op, json_t *fields,
                   struct error *err)
{
    autojson json_t *request = json_pack("{s:s,s:s}", "op", op, "exec", command->exec.text);
    json_object_update_new(request, fields);
    json_t *result = inside_request(request, err);
    if (!result && strcmp(err->code, "exec_invalid") == 0) {
        command->is_live = false;
        error_fill(err, ENOENT, "",
                   "background command %zu does not run, and its output is no longer kept",
                   id_of(command));
    }
    return result;
}

static json_t *wait_for_end(struct background_command *command, double seconds, struct error *err)
{
    json_t *state = ask(command, "exec.wait", json_pack("{s:f}", "timeout_seconds", seconds), err);
    if (state && !json_get_bool(state, "running"))
        command->is_live = false;
    return state;
}

static json_t *output_from(struct background_command *command, json_int_t offset, double seconds,
                           struct error *err)
{
    return ask(command, "exec.output",
               json_pack("{s:I,s:f}", "offset", offset, "wait_seconds", seconds), err);
}

static void show_state(struct buffer *text, const struct background_command *command,
                       const json_t *state)
{
    if (json_get_bool(state, "running"))
        buffer_printf(text, "[running in the background with id %zu]", id_of(command));
    else if (strcmp(json_get_string(state, "reason") ?: "", "aborted") == 0)
        mcp_show_end(text, state, "stopped");
    else
        mcp_show_end(text, state, json_get_string(state, "message"));
}

/* Waits for the end for up to `seconds`, and shows the new output and the state. */
static int report_on(struct mcp_call *call, struct background_command *command, double seconds,
                     struct error *err)
{
    /* In this order, no output can follow the report of an end. */
    autojson json_t *state = wait_for_end(command, seconds, err);
    json_int_t offset = command->offset;
    autojson json_t *output = state ? output_from(command, offset, 0, err) : NULL;
    if (!output)
        return error_value(err->number);
    autobuffer struct buffer bytes = {0}, end = {0};
    mcp_get_bytes(&bytes, output, "output");
    show_state(&end, command, state);
    json_int_t dropped = json_get_integer(output, "offset") - offset;
    if (dropped > 0)
        buffer_printf(&call->text, "[%lld earlier bytes are no longer kept]\n", dropped);
    mcp_show_output(&call->text, (struct mcp_excerpt){bytes.data, bytes.length},
                    MCP_TEXT_ROOM - mcp_text_size(end.data, end.length));
    buffer_puts(&call->text, end.data ?: "");
    call->text.failed |= bytes.failed || end.failed;
    command->offset = json_get_integer(output, "next_offset");
    const char *reason = json_get_string(state, "reason");
    call->failed = reason && strcmp(reason, "aborted") != 0 &&
                   (strcmp(reason, "exited") != 0 || json_get_integer(state, "exit_code") != 0);
    return 0;
}

int mcp_background_start(struct mcp_call *call, json_t *request, struct error *err)
{
    size_t index = table->count++;
    if (index >= COMMAND_LIMIT)
        return error_set(err, ENOSPC, "a server starts at most %d background commands",
                         COMMAND_LIMIT);
    struct background_command *command = &table->commands[index];
    const char *line = mcp_string(call, "command", "");
    memcpy(command->title, line, mcp_fit_head(line, strlen(line), sizeof command->title - 1));
    /* The request's id names the command before it starts, so the cleaner cannot miss it. */
    snprintf(command->exec.text, sizeof command->exec.text, "%s", call->id);
    command->is_live = true;
    json_object_set_new(request, "background", json_true());
    /* On a pipe, Python would hold back the line which says that its server is ready. */
    json_object_set_new(request, "env", json_pack("{s:s}", "PYTHONUNBUFFERED", "1"));
    autojson json_t *started = inside_request(request, err);
    return started ? report_on(call, command, START_SECONDS, err) : error_value(err->number);
}

static struct background_command *find_command(const struct mcp_call *call, struct error *err)
{
    size_t id = mcp_count(call, "id", 0);
    if (id >= 1 && id <= command_count())
        return &table->commands[id - 1];
    error_fill(err, ENOENT, "",
               "no background command has the id %zu; output without an id lists those that run",
               id);
    return NULL;
}

static int list_running(struct mcp_call *call, struct error *err)
{
    for (size_t i = 0; i < command_count(); i++) {
        struct background_command *command = &table->commands[i];
        autojson json_t *state = command->is_live ? wait_for_end(command, 0, err) : NULL;
        if (!command->is_live)
            continue;
        if (!state)
            return error_value(err->number);
        autofree char *title = text_escape(command->title);
        buffer_printf(&call->text, "%zu\t%s\n", id_of(command), title ?: "?");
    }
    if (call->text.length == 0)
        buffer_puts(&call->text, "[no background command is running]");
    return 0;
}

static int call_output(struct mcp_call *call, struct error *err)
{
    if (mcp_count(call, "id", 0) == 0)
        return list_running(call, err);
    struct background_command *command = find_command(call, err);
    if (!command)
        return error_value(err->number);
    bool until_exit = json_get_bool(call->arguments, "until_exit");
    size_t seconds = mcp_count(call, "wait_seconds", until_exit ? STOP_SECONDS : 0);
    if (seconds > WAIT_LIMIT_SECONDS)
        return error_set(err, EINVAL, "wait_seconds can be at most %d", WAIT_LIMIT_SECONDS);
    if (until_exit || seconds == 0)
        return report_on(call, command, (double)seconds, err);
    autojson json_t *news = output_from(command, command->offset, (double)seconds, err);
    return news ? report_on(call, command, settle_seconds, err) : error_value(err->number);
}

static int call_stop(struct mcp_call *call, struct error *err)
{
    struct background_command *command = find_command(call, err);
    autojson json_t *aborted = command ? ask(command, "exec.abort", NULL, err) : NULL;
    if (!aborted)
        return error_value(err->number);
    int result = report_on(call, command, STOP_SECONDS, err);
    call->failed = command->is_live;
    return result;
}

static void stop_all(void)
{
    struct error ignored;
    for (size_t i = 0; i < command_count(); i++)
        if (table->commands[i].is_live)
            json_decref(ask(&table->commands[i], "exec.abort", NULL, &ignored));
    for (size_t i = 0; i < command_count(); i++)
        if (table->commands[i].is_live)
            json_decref(wait_for_end(&table->commands[i], STOP_SECONDS, &ignored));
}

/*
 * Background commands last as long as the run, and a server that an agent has started inside a
 * sandbox ends before that. A process that outlives the server stops them even after a SIGKILL.
 */
int mcp_background_open(struct error *err)
{
    table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int ends[2];
    if (table == MAP_FAILED || pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, errno, "cannot prepare for background commands");
    autoclose int reader = ends[0], writer = ends[1];
    cleaner = fork();
    if (cleaner < 0)
        return error_system(err, errno, "cannot prepare for background commands");
    if (cleaner == 0) {
        setsid();
        close(writer);
        for (int fd = 0; fd <= 2; fd++)
            dup2(reader, fd);
        char byte;
        if (TEMP_FAILURE_RETRY(read(reader, &byte, 1)) == 0)
            stop_all();
        _exit(0);
    }
    cleaner_pipe = steal_fd(&writer);
    return 0;
}

void mcp_background_close(void)
{
    close(cleaner_pipe);
    waitpid(cleaner, NULL, 0);
    munmap(table, sizeof *table);
}

const struct mcp_tool mcp_output = {
    .name = "output",
    .description = "Get what a background command has printed since you last looked, and whether "
                   "it still runs or how it ended. Without an id, list those that run.",
    .parameters =
        (const struct mcp_parameter[]){
            {"id", MCP_COUNT, false, "The id that run gave."},
            {"wait_seconds", MCP_AMOUNT, false,
             "If there is nothing new, wait up to this long for output or the end. At most 600."},
            {"until_exit", MCP_BOOLEAN, false,
             "Wait for the end, not for output, for up to wait_seconds or else 30."},
            {0},
        },
    .call = call_output,
    .effect = MCP_READS,
    .slow = true,
};

const struct mcp_tool mcp_stop = {
    .name = "stop",
    .description = "Kill a background command with all that it started, and get its last output. "
                   "Its ports are free when this returns.",
    .parameters =
        (const struct mcp_parameter[]){
            {"id", MCP_COUNT, true, "The id that run gave."},
            {0},
        },
    .call = call_stop,
    .slow = true,
};
