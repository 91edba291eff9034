/* sbxfs request: a session asks the owner for a path or a host, and waits. */
#include <string.h>

#include "base/mountinfo.h"
#include "base/path.h"
#include "cli/approval/approval.h"
#include "ipc/inside.h"
#include "policy/parse/network.h"

enum {
    /* A question outlasts the sidecar, whose successor takes a moment to start. */
    ATTEMPTS = 100,
    PAUSE_US = 100 * 1000,
};

/* Resolves the symlinks in as much of an absolute path as exists, as a write to it would. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || strcmp(path, "/") == 0)
        return real;
    autofree char *above = path_parent(path);
    autofree char *real_above = above ? resolve(above) : NULL;
    return real_above ? path_join(real_above, path_name(path)) : NULL;
}

struct enclosing_mount {
    const char *path;
    char *point;
};

static int note_mount(void *context, const struct mount_entry *entry)
{
    struct enclosing_mount *search = context;
    if (strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0 && strcmp(entry->root, "/") == 0 &&
        path_below(search->path, entry->point)) {
        free(search->point);
        search->point = strdup(entry->point);
    }
    return 0;
}

/* The bare mount that `path` lies in, or NULL. */
static char *mount_around(const char *path)
{
    struct enclosing_mount search = {path};
    if (path)
        mountinfo_each(note_mount, &search);
    return search.point;
}

/* Gives the workspace's name for a path, and through a bare mount sets *control. */
static char *locate(const char *given, char **control, struct error *err)
{
    autofree char *cwd = getcwd(NULL, 0);
    autofree char *joined = path_absolute(given);
    autofree char *normal = joined ? path_normalize(joined) : NULL;
    autofree char *real = normal ? resolve(normal) : NULL;
    if (!real) {
        error_system(err, errno, "cannot find %s", given);
        return NULL;
    }
    if (inside_sandbox())
        return steal_pointer(&real);
    /* An explanation gives the workspace's name, which is understood from within the mount. */
    autofree char *point = mount_around(real);
    char *path = NULL;
    if (point)
        path = path_join("/", path_below(real, point));
    else if (*given == '/' && (point = mount_around(cwd)))
        path = steal_pointer(&normal);
    if (path && (*control = path_join(point, ".sbx")))
        return path;
    free(path);
    error_set(err, ENOENT, "request works inside a sandbox, or on a path in a mount of sbxfs");
    return NULL;
}

/* `field` is "path" or "host". */
static json_t *ask(const char *field, const char *path, struct error *err)
{
    if (isatty(STDERR_FILENO))
        report("asking the owner, who answers with `sbxfs watch` or `sbxfs approve`");
    for (int attempt = 1;; attempt++) {
        autojson json_t *request = json_pack("{ss ss}", "op", "approval.request", field, path);
        if (!request) {
            error_set(err, EILSEQ, "%s is not UTF-8; request the directory above it", path);
            return NULL;
        }
        json_t *result = inside_request(request, err);
        if (result || err->number != EIO || attempt == ATTEMPTS)
            return result;
        usleep(PAUSE_US);
    }
}

static int request_host(const struct arguments *args, const char *host)
{
    struct error err;
    struct host_pattern pattern;
    if (host_pattern_parse(host, &pattern, &err) < 0)
        return command_usage_error(args, "--net: %s", err.message);
    if (!inside_sandbox()) {
        report("request --net works inside a sandbox");
        return EXIT_REFUSED;
    }
    autojson json_t *result = ask("host", host, &err);
    if (!result)
        return command_fail(&err);
    if (!json_get_bool(result, "approved")) {
        report("the owner rejected connections to %s", host);
        return EXIT_REFUSED;
    }
    output_line("this session may connect to %s", host);
    return 0;
}

static int request_main(const struct arguments *args)
{
    size_t cursor = 0, count = (size_t)args->operand_count;
    while (arguments_next(args, "net", &cursor))
        count++;
    if (count != 1)
        return command_usage_error(args, "give one PATH, or one --net HOST[:PORT]");
    if (arguments_get(args, "net"))
        return request_host(args, arguments_get(args, "net"));
    if (!*args->operands[0])
        return command_usage_error(args, "PATH is empty");
    struct error err;
    autofree char *control = NULL;
    autofree char *path = locate(args->operands[0], &control, &err);
    if (!path)
        return command_fail(&err);
    if (control)
        inside_use_control(control);
    autojson json_t *result = ask("path", path, &err);
    if (!result)
        return command_fail(&err);
    if (!json_get_bool(result, "approved")) {
        report("the owner rejected changes to %s (question %lld)", path,
               json_get_integer(result, "question"));
        return EXIT_REFUSED;
    }
    output_line("this session may change %s", path);
    return 0;
}

const struct command request_command = {
    .name = "request",
    .operands = "[PATH]",
    .summary = "inside a session: ask for a path or a host, and wait for the answer",
    .details =
        "Exits with 0 once the session may change PATH, and with 1 if it may not. Asking for\n"
        "a directory covers all that is below it. See sbxfs-approvals(7).",
    .flags = (const struct flag[]){{"net", 0, "HOST[:PORT]", "ask to connect to this host instead"},
                                   {NULL}},
    .max_operands = 1,
    .main = request_main,
};
