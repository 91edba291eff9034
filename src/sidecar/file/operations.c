/* file.read, file.write, file.list and file.remove: their fields, and whose files they mean. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/file.h"
#include "sidecar/box/boxes.h"
#include "sidecar/file/protocol.h"
#include "sidecar/file/task.h"
#include "sidecar/reload/reload.h"
#include "sidecar/session/flags.h"

/* Adding a length to it cannot overflow. */
#define OFFSET_MAX (1LL << 62)

#define invalid(err, ...) error_code(err, "invalid_request", __VA_ARGS__)

static int check_values(struct request *request, int length_max, struct error *err)
{
    size_t path_length = strlen(request_string(request, "path"));
    if (path_length == 0 || path_length >= PATH_MAX)
        return invalid(err, "\"path\" must have 1 to %d bytes", PATH_MAX - 1);
    json_int_t offset = request_integer(request, "offset", 0);
    if (offset < 0 || offset > OFFSET_MAX)
        return invalid(err, "\"offset\" must be from 0 to %lld", OFFSET_MAX);
    json_int_t mode = request_integer(request, "mode", 0);
    if (mode < 0 || mode > ACCESSPERMS)
        return invalid(err, "\"mode\" must be from 0 to 511, which is octal 777; octal 644 is 420");
    json_int_t length = request_integer(request, "length", 0);
    if (length < 0)
        return invalid(err, "\"length\" must not be negative");
    if (length > length_max)
        return request_over_limit(request, (uint64_t)length_max, (uint64_t)length, 0, err,
                                  "\"length\" is at most %d; ask for the rest with \"offset\"",
                                  length_max);
    return 0;
}

/* Returns a file in memory with the request's content, if it has any. */
static int store_content(const struct request *request, struct error *err)
{
    const json_t *text = request_get(request, "content");
    const char *encoded = request_string(request, "content_base64");
    autobuffer struct buffer decoded = {0};
    if (encoded && base64_decode(&decoded, encoded, strlen(encoded), err) < 0)
        return invalid(err, "\"content_base64\" is %s", err->message);
    const struct buffer plain = {(char *)json_string_value(text), json_string_length(text)};
    int fd = file_in_memory(encoded ? &decoded : &plain);
    return fd < 0 ? error_system(err, fd, "cannot take the request") : fd;
}

static int begin(struct request *request, enum file_action action, int length_max,
                 struct error *err)
{
    const struct caller *caller = request->caller;
    const char *name = request_string(request, "session");
    if (!name && caller->kind != CALLER_OWNER)
        return invalid(err, "%s needs \"session\"", request->operation->name);
    /* Which session is the default depends on the policy. */
    if (!name && !request->after_reload) {
        request_after_reload(request, request->operation->handle);
        return 0;
    }
    int result = check_values(request, length_max, err);
    autoclose int content = result < 0 ? result : store_content(request, err);
    if (content < 0)
        return content;
    struct session *session = name ? session_for(caller, name, err)
                                   : session_open(caller, &(struct session_choice){0}, err);
    if (!session || session_check_joinable(session, err) < 0 ||
        request_charge(request, session, err) < 0 || boxes_wake(request, session, err) < 0)
        return error_value(err->number);
    return file_task_start(request, session, action, steal_fd(&content), err);
}

static int handle_read(struct request *request, struct error *err)
{
    return begin(request, FILE_READ, FILE_READ_MAX, err);
}

static int handle_write(struct request *request, struct error *err)
{
    if (!request_get(request, "content") == !request_get(request, "content_base64"))
        return invalid(err, "file.write needs either \"content\" or \"content_base64\"");
    return begin(request, FILE_WRITE, 0, err);
}

static int handle_list(struct request *request, struct error *err)
{
    return begin(request, FILE_LIST, FILE_LIST_MAX, err);
}

static int handle_remove(struct request *request, struct error *err)
{
    return begin(request, FILE_REMOVE, 0, err);
}

static const struct field read_fields[] = {
    {"session", FIELD_NAME},
    {"path", FIELD_STRING, true},
    {"offset", FIELD_INTEGER},
    {"length", FIELD_INTEGER},
    {NULL},
};
static const struct field write_fields[] = {
    {"session", FIELD_NAME},   {"path", FIELD_STRING, true},
    {"content", FIELD_TEXT},   {"content_base64", FIELD_STRING},
    {"offset", FIELD_INTEGER}, {"mode", FIELD_INTEGER},
    {"exclusive", FIELD_BOOL}, {NULL},
};
static const struct field remove_fields[] = {
    {"session", FIELD_NAME}, {"path", FIELD_STRING, true}, {"recursive", FIELD_BOOL}, {NULL}};

static const struct operation operations[] = {
    {"file.read", CALLER_OUTSIDE, read_fields, handle_read},
    {"file.write", CALLER_OUTSIDE, write_fields, handle_write},
    {"file.list", CALLER_OUTSIDE, read_fields, handle_list},
    {"file.remove", CALLER_OUTSIDE, remove_fields, handle_remove},
    {NULL},
};

const struct op_group file_op_group = {
    .operations = operations,
    .features = (const char *const[]){"files", NULL},
};
