#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "sidecar/exec/exec.h"

#define invalid(err, ...) error_code(err, "exec_invalid", __VA_ARGS__)

/* The kernel's limit on one string counts its NUL. */
static int check_argv(const json_t *argv, struct error *err)
{
    size_t count = json_array_size(argv), total = 0;
    if (count == 0 || json_string_length(json_array_get(argv, 0)) == 0)
        return invalid(err, "\"argv\" must start with the name of a program");
    if (count > EXEC_ARGUMENTS_MAX)
        return invalid(err, "\"argv\" has %zu arguments: the limit is %d", count,
                       EXEC_ARGUMENTS_MAX);
    for (size_t i = 0; i < count; i++) {
        size_t length = json_string_length(json_array_get(argv, i));
        if (length >= EXEC_ARGUMENT_BYTES_MAX)
            return invalid(err, "argv[%zu] has %zu bytes: it must be shorter than %d (128 KiB)", i,
                           length, EXEC_ARGUMENT_BYTES_MAX);
        total += length;
    }
    if (total > EXEC_COMMAND_BYTES_MAX)
        return invalid(err, "\"argv\" has %zu bytes in all: the limit is %d (1 MiB)", total,
                       EXEC_COMMAND_BYTES_MAX);
    return 0;
}

static bool is_variable_name(const char *name)
{
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    return length > 0 && !name[length] && !(*name >= '0' && *name <= '9');
}

static int check_env(json_t *env, struct error *err)
{
    if (json_object_size(env) > EXEC_ARGUMENTS_MAX)
        return invalid(err, "\"env\" has %zu variables: the limit is %d", json_object_size(env),
                       EXEC_ARGUMENTS_MAX);
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        if (!is_variable_name(name))
            return invalid(err,
                           "\"env\" has the bad name \"%.100s\": use letters, digits and _, and no "
                           "digit first",
                           name);
        if (!json_is_string(value))
            return invalid(err, "env.%.100s must be a string", name);
        size_t length = strlen(name) + 1 + json_string_length(value);
        if (length >= EXEC_ARGUMENT_BYTES_MAX)
            return invalid(err, "env.%.100s has %zu bytes: it must be shorter than %d (128 KiB)",
                           name, length, EXEC_ARGUMENT_BYTES_MAX);
        total += length;
    }
    if (total > EXEC_COMMAND_BYTES_MAX / 2)
        return invalid(err, "\"env\" has %zu bytes in all: the limit is %d (512 KiB)", total,
                       EXEC_COMMAND_BYTES_MAX / 2);
    return 0;
}

int exec_check_size(const struct request *request, unsigned short *columns, unsigned short *rows,
                    struct error *err)
{
    json_int_t wide = request_integer(request, "columns", *columns);
    json_int_t high = request_integer(request, "rows", *rows);
    bool bad_width = wide < 1 || wide > EXEC_DIMENSION_MAX;
    if (bad_width || high < 1 || high > EXEC_DIMENSION_MAX)
        return invalid(err, "\"%s\" must be from 1 to %d", bad_width ? "columns" : "rows",
                       EXEC_DIMENSION_MAX);
    *columns = (unsigned short)wide;
    *rows = (unsigned short)high;
    return 0;
}

static int check_background(const struct request *request, struct error *err)
{
    static const char *const fields[] = {"stream", "truncate", "stdout_cap", "stderr_cap"};
    for (size_t i = 0; request_bool(request, "background") && i < ARRAY_SIZE(fields); i++) {
        const json_t *value = request_get(request, fields[i]);
        if (value && !json_is_false(value))
            return invalid(err,
                           "give \"background\" or \"%s\", not both: exec.output reads the last "
                           "%d bytes (1 MiB) of a background command's output",
                           fields[i], BACKGROUND_OUTPUT_BYTES);
    }
    return 0;
}

static int check_shape(struct exec *exec, struct error *err)
{
    const struct request *request = exec->request;
    static const char *const names[] = {"session", "run"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *name = request_string(request, names[i]);
        if (name && !text_is_name(name))
            return invalid(err, "\"%s\" must be " NAME_RULE, names[i]);
    }
    if (json_string_length(request_get(request, "cwd")) >= PATH_MAX)
        return invalid(err, "\"cwd\" must be shorter than %d bytes", PATH_MAX);
    if (request_get(request, "stdin") && request_get(request, "stdin_base64"))
        return invalid(err, "give \"stdin\" or \"stdin_base64\", not both");
    exec->tty = request_bool(request, "tty");
    exec->truncates = request_bool(request, "truncate");
    if (exec->truncates && request_bool(request, "stream"))
        return invalid(err, "give \"truncate\" or \"stream\", not both: a stream has no tail");
    if (request_bool(request, "stream"))
        exec->mode = request->caller->kind == CALLER_SESSION ? EXEC_FILES : EXEC_EVENTS;
    exec->columns = 80;
    exec->rows = 24;
    int result = exec_check_size(request, &exec->columns, &exec->rows, err)
                     ?: check_argv(request_get(request, "argv"), err);
    return result ?: check_env(request_get(request, "env"), err);
}

static int find_target(struct exec *exec, struct error *err)
{
    const struct caller *caller = exec->request->caller;
    const char *session_name = request_string(exec->request, "session");
    const char *run_name = request_string(exec->request, "run");
    exec->nested = caller->kind == CALLER_SESSION && *caller->run;
    struct run *run = NULL;
    if ((run_name || exec->nested) && !(run = run_for(caller, run_name, err)))
        return error_value(err->number);
    if (run && !run->session)
        return error_code(err, "session_not_ready",
                          "run %s has no session yet; send run.bind first", run->name);
    if (!run && !session_name && caller->kind == CALLER_HUB)
        return invalid(err, "an exec needs a \"session\" or a \"run\"");

    struct session *session;
    if (session_name || caller->kind == CALLER_SESSION)
        session = session_for(caller, session_name, err);
    else
        session = run ? run->session : session_open(caller, &(struct session_choice){0}, err);
    if (!session)
        return error_value(err->number);
    if (run && run->session != session)
        return error_code(err, "run_not_found", "session %s has no run %s", session->name,
                          run->name);
    exec->session = session_ref(session);
    exec->run = run ? run_ref(run) : NULL;
    return 0;
}

static int check_profile(struct exec *exec, const struct policy_profile *profile, struct error *err)
{
    if (!profile->exec)
        return error_code(
            err, "op_forbidden",
            "profile %s may not use exec; the policy would need \"exec: true\" for it",
            profile->name);
    const struct policy_limits *limits = &profile->limits;
    uint64_t seconds = request_bool(exec->request, "background") ? BACKGROUND_TIMEOUT_SECONDS
                                                                 : EXEC_TIMEOUT_SECONDS;
    uint64_t longest = limits->timeout_ms ? limits->timeout_ms : seconds * 1000;
    const json_t *timeout = request_get(exec->request, "timeout_seconds");
    double wanted = timeout ? json_number_value(timeout) * 1000 : (double)longest;
    if (wanted <= 0 || wanted > (double)longest)
        return invalid(err,
                       "\"timeout_seconds\" must be above 0 and at most %g, which the profile's "
                       "limits.timeout can change",
                       (double)longest / 1000);
    exec->timeout_ms = MAX((uint64_t)wanted, 1);

    uint64_t usual = limits->output ? MIN(limits->output, EXEC_OUTPUT_MAX) : EXEC_OUTPUT_DEFAULT;
    for (int i = STREAM_OUT; i < STREAM_COUNT; i++) {
        const char *field = i == STREAM_OUT ? "stdout_cap" : "stderr_cap";
        json_int_t cap = request_integer(exec->request, field, (json_int_t)usual);
        if (cap < 0 || cap > EXEC_OUTPUT_MAX)
            return invalid(err, "\"%s\" must be from 0 to %d (16 MiB)", field, EXEC_OUTPUT_MAX);
        bool capped = exec->mode == EXEC_CAPTURED || request_get(exec->request, field);
        exec->endpoints[i].cap = capped ? (uint64_t)cap : UINT64_MAX;
        exec->endpoints[i].rest.cap = (size_t)cap / 2;
    }
    return 0;
}

static int check_limits(struct exec *exec, struct error *err)
{
    struct request *request = exec->request;
    unsigned running = 0;
    for (const struct exec *each = execs; each; each = each->next) {
        running += each->session == exec->session;
        if (request->id && each->request && each->request->id &&
            each->request->caller == request->caller && strcmp(each->request->id, request->id) == 0)
            return error_code(err, "invalid_request", "the exec with id \"%s\" is still running",
                              request->id);
    }
    if (running >= EXEC_IN_FLIGHT_MAX)
        return request_over_limit(request, EXEC_IN_FLIGHT_MAX, running + 1, 0, err,
                                  "session %s has too many execs running: the limit is %d",
                                  exec->session->name, EXEC_IN_FLIGHT_MAX);
    return request_charge(request, exec->session, err);
}

int exec_check(struct exec *exec, struct error *err)
{
    int result = check_background(exec->request, err) ?: check_shape(exec, err) ?: find_target(exec, err);
    if (result < 0)
        return result;
    const struct policy_profile *profile = session_profile(exec->session, err);
    if (!profile)
        return error_value(err->number);
    exec->policy = policy_ref(sidecar.policy);
    result = check_profile(exec, profile, err) ?: exec_secrets_choose(exec, profile, err);
    return result ?: check_limits(exec, err);
}

int exec_check_again(struct exec *exec, const struct plan *plan, struct error *err)
{
    return exec_secrets_check_again(exec, plan, err) ?: check_profile(exec, plan->profile, err);
}
