/* sbxfs-file: carries out one file request as a session. See sidecar/file/protocol.h. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/command.h"
#include "base/file.h"
#include "base/json_large.h"
#include "sandbox/user.h"
#include "sidecar/file/program/calls.h"
#include "sidecar/file/protocol.h"

static const struct action {
    const char *op, *verb;
    int (*call)(struct file_call *call);
} actions[] = {
    {"file.read", "read", call_read},
    {"file.write", "write", call_write},
    {"file.list", "list", call_list},
    {"file.remove", "remove", call_remove},
};

static const struct action *find_action(const json_t *request)
{
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (strcmp(actions[i].op, json_get_string(request, "op") ?: "") == 0)
            return &actions[i];
    return NULL;
}

/* As for rm(1): "dir/.." must not come to mean all that is beside it. */
static bool ends_in_dots(const char *path)
{
    size_t end = strlen(path), dots = 0;
    while (end > 0 && path[end - 1] == '/')
        end--;
    while (dots < end && path[end - dots - 1] == '.')
        dots++;
    return (dots == 1 || dots == 2) && dots < end && path[end - dots - 1] == '/';
}

static int perform(const struct action *action, const char *path, struct file_call *call,
                   struct error *err)
{
    bool removes = action->call == call_remove;
    if (removes && ends_in_dots(path))
        return error_set(err, EINVAL, "cannot remove %.1000s: it ends in \".\" or \"..\"", path);
    bool follows_last = !removes && !json_get_bool(call->request, "exclusive");
    int result = place_find(&call->place, call->roots, path, follows_last);
    if (result == -EXDEV)
        return error_set(err, result,
                         "cannot %s %.1000s: %.300s is neither in a mount nor in the session's "
                         "home, %.300s; use exec for what exists only inside a sandbox",
                         action->verb, path, call->place.path, call->roots->home);
    if (result == 0 && !(call->result = json_pack("{so}", "path", json_text(call->place.path))))
        result = -ENOMEM;
    if (result == 0 && (result = action->call(call)) == 0)
        return 0;
    return error_set(err, result, "cannot %s %.1000s: %s%s%s", action->verb, path,
                     call->why ?: strerror(-result), call->outcome ? "; " : "",
                     call->outcome ?: "");
}

/*
 * Without the sidecar nothing ends a request that stalls, and it could later undo newer changes.
 * A change of user clears the setting, so this comes after that.
 */
static int end_with_sidecar(struct error *err)
{
    bool is_tied = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
                   poll(&(struct pollfd){.fd = FILE_ALIVE_FD}, 1, 0) == 0;
    return is_tied ? 0 : error_set(err, EIO, "the sidecar has ended");
}

static json_t *serve(const struct launch_spec *spec, const struct action *action, const char *path,
                     const json_t *request)
{
    AUTO(roots_close) struct roots roots = {0};
    struct file_call call = {&roots, request};
    struct error err;
    umask((mode_t)spec->umask);
    int result = roots_open(&roots, spec, &err);
    if (result == 0 && privilege_drop_to((uid_t)spec->uid, (gid_t)spec->gid, &err) < 0)
        result = -EIO;
    result = result ?: end_with_sidecar(&err) ?: perform(action, path, &call, &err);
    autojson json_t *made = call.result;
    return result == 0 ? json_pack("{sO}", "result", made)
                       : json_pack("{si so sb}", "errno", -result, "message",
                                   json_text(err.message), "has_effect", call.outcome != NULL);
}

int main(void)
{
    autobuffer struct buffer input = {0}, output = {0};
    if (isatty(STDIN_FILENO) || file_read_all(STDIN_FILENO, FILE_MESSAGE_MAX, &input) < 0)
        buffer_free(&input);
    struct wire in = {input.data, input.length};
    autospec struct launch_spec spec = {0};
    int result = launch_spec_decode(&spec, &in, NULL);
    const char *path = wire_text(&in);
    autojson json_t *request = json_loads(wire_text(&in), 0, NULL);
    const struct action *action = find_action(request);
    if (result < 0 || !action) {
        report(FILE_PROGRAM " is started by the sidecar; if sbxfs was upgraded, run `sbxfs stop`");
        return EXIT_USAGE;
    }
    autojson json_t *answer = serve(&spec, action, path, request);
    json_large_dump(&output, answer);
    return output.failed || file_write_all(STDOUT_FILENO, output.data, output.length) < 0;
}
