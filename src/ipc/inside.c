#include "ipc/inside.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"

enum {
    REPLY_LIMIT = 256 << 20, /* two outputs at their highest cap, each byte escaped */
    DENIALS_LIMIT = 16 << 20,
};

static const char *control = INSIDE_CONTROL;

void inside_use_control(const char *dir)
{
    control = dir;
}

bool inside_sandbox(void)
{
    return access(INSIDE_CONTROL "/ctl", F_OK) == 0;
}

struct inside_id inside_new_id(void)
{
    /* Process ids repeat between the PID namespaces of one run, and a fork shares the key. */
    int64_t now = clock_read_ns(CLOCK_MONOTONIC);
    struct inside_id id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64,
             hash_keyed((uint64_t)getpid(), &now, sizeof now));
    return id;
}

char *inside_last_denial(const char *text)
{
    autofree char *path = path_join(control, "denials");
    autobuffer struct buffer denials = {0};
    if (!path || file_read(AT_FDCWD, path, DENIALS_LIMIT, &denials) < 0)
        return NULL;
    const char *last = NULL;
    char *rest = denials.data;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line && strstr(line, text))
            last = line;
    return last ? strdup(last) : NULL;
}

static int explain_refusal(int number, struct error *err)
{
    static const char prefix[] = "write " INSIDE_CONTROL "/ctl: ";
    autofree char *line = number == -EINVAL ? inside_last_denial(prefix) : NULL;
    if (line)
        return error_code(err, "invalid_request", "%s", strstr(line, prefix) + strlen(prefix));
    return error_system(err, number, "cannot send the request to %s/ctl", control);
}

int inside_send(json_t *request, struct error *err)
{
    if (!json_object_get(request, "id"))
        json_object_set_new(request, "id", json_string(inside_new_id().text));
    const char *id = json_get_string(request, "id");
    if (!id || !text_is_name(id))
        return error_code(err, "invalid_request", "\"id\" must be a string of " NAME_RULE);

    autofree char *json = json_dumps(request, JSON_COMPACT);
    autofree char *line = json ? text_format("%s\n", json) : NULL;
    autofree char *ctl_path = path_join(control, "ctl");
    autofree char *path = text_format("%s/replies/%s", control, id);
    if (!line || !ctl_path || !path)
        return error_system(err, ENOMEM, "cannot send the request");
    autoclose int ctl = open(ctl_path, O_WRONLY | O_CLOEXEC);
    if (ctl < 0 && errno == ENOENT)
        return error_set(err, ENOENT, "this works only inside a sandbox; start it with sbxfs run");
    int result = ctl < 0 ? -errno : file_write_all(ctl, line, strlen(line));
    if (result < 0)
        return explain_refusal(result, err);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_system(err, errno, "cannot open %s", path) : fd;
}

json_t *inside_receive(int fd, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = file_read_all(fd, REPLY_LIMIT, &text);
    json_t *reply = result < 0 || !text.data ? NULL : json_loadb(text.data, text.length, 0, NULL);
    if (result == -EIO)
        error_fill(err, EIO, "unavailable", "the sidecar stopped before it replied");
    else if (!reply)
        error_fill_system(err, result < 0 ? -result : EPROTO, "cannot read the reply");
    return reply;
}

json_t *inside_exchange(json_t *request, struct error *err)
{
    autoclose int fd = inside_send(request, err);
    return fd < 0 ? NULL : inside_receive(fd, err);
}

json_t *inside_request(json_t *request, struct error *err)
{
    autojson json_t *reply = inside_exchange(request, err);
    if (!reply)
        return NULL;
    if (json_get_bool(reply, "ok"))
        return json_incref(json_object_get(reply, "result"));
    const char *code = "", *message = "the request failed";
    json_unpack(reply, "{s:{s:s,s:s}}", "error", "code", &code, "message", &message);
    error_fill(err, EINVAL, code, "%s", message);
    return NULL;
}
