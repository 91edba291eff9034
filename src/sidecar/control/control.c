#include "sidecar/control/control.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <utlist.h>

enum {
    TRANSFER_MAX = 1 << 20, /* of one read */
};

/* A read or write that waits. */
struct parked {
    uint64_t tag, offset;
    size_t size;
    char *data; /* what is to be written; NULL for a read */
    struct handle *handle;
    struct parked *prev, *next;
    UT_hash_handle hh;
};

static struct handle *handles;
static struct parked *parked_calls;

/* The top of the directory. A row without a kind is a directory. */
static const struct {
    const char *name;
    const struct file_kind *kind;
} top[] = {
    {"session", &control_session},
    {"history", &control_history},
    {"denials", &control_denials},
    {"ctl", &control_ctl},
    {"replies", NULL},
    {"exec", NULL},
};

struct place {
    const struct file_kind *kind; /* NULL for a directory */
    struct reply *reply;
    int stream;
};

static int resolve(const struct port *port, const char *path, struct place *place)
{
    *place = (struct place){0};
    if (!*path)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(top); i++) {
        place->kind = top[i].kind;
        if (strcmp(path, top[i].name) == 0)
            return 0;
    }
    if (text_starts_with(path, "replies/")) {
        *place = (struct place){&control_reply, port_find_reply(port, strchr(path, '/') + 1)};
        return place->reply ? 0 : -ENOENT;
    }
    if (!text_starts_with(path, "exec/"))
        return -ENOENT;
    const char *start = strchr(path, '/') + 1, *end = strchrnul(start, '/');
    char id[NAME_LIMIT + 2];
    snprintf(id, sizeof id, "%.*s", (int)(end - start), start);
    *place = (struct place){NULL, port_find_reply(port, id)};
    if (!place->reply || !place->reply->streams)
        return -ENOENT;
    for (int i = 0; *end && i < STREAM_COUNT; i++)
        if (strcmp(end + 1, stream_names[i]) == 0)
            *place = (struct place){i ? &control_output : &control_input, place->reply, i};
    return *end && !place->kind ? -ENOENT : 0;
}

static void answer_with(uint64_t tag, struct link_frame answer)
{
    answer.type = LINK_ANSWER;
    answer.tag = tag;
    sidecar_link_send(&answer);
}

void control_answer(uint64_t tag, const void *data, size_t length)
{
    answer_with(tag, (struct link_frame){.data = data, .data_length = length});
}

static void answer_error(uint64_t tag, int result)
{
    answer_with(tag, (struct link_frame){.error = -result});
}

static void add_name(struct buffer *names, const char *name, bool is_dir)
{
    buffer_puts(names, name);
    buffer_append(names, is_dir ? "/" : "", is_dir ? 2 : 1);
}

static int list(const struct port *port, const struct place *place, const struct link_frame *frame)
{
    if (place->kind)
        return -ENOTDIR;
    autobuffer struct buffer names = {0};
    if (place->reply) {
        for (int i = 0; i < STREAM_COUNT; i++)
            add_name(&names, stream_names[i], false);
    } else if (!*frame->path) {
        for (size_t i = 0; i < ARRAY_SIZE(top); i++)
            add_name(&names, top[i].name, !top[i].kind);
    } else {
        bool execs = strcmp(frame->path, "exec") == 0;
        for (const struct reply *each = port->replies; each; each = each->hh.next)
            if (!execs || each->streams)
                add_name(&names, each->id, execs);
    }
    if (names.failed)
        return -ENOMEM;
    control_answer(frame->tag, names.data, names.length);
    return 0;
}

struct handle *handle_find(uint64_t id)
{
    struct handle *handle;
    HASH_FIND(hh, handles, &id, sizeof id, handle);
    return handle;
}

static void unpark(struct parked *call)
{
    struct desk *desk = call->handle->port->desk;
    desk->parked--;
    desk->held -= call->data ? call->size : 0;
    DL_DELETE(call->handle->parked, call);
    HASH_DEL(parked_calls, call);
    free(call->data);
    free(call);
}

void handle_free(struct handle *handle)
{
    for (struct parked *call = handle->parked, *next; call; call = next) {
        next = call->next;
        answer_error(call->tag, -EIO);
        unpark(call);
    }
    reply_detach(handle);
    handle->port->desk->handles--;
    handle->port->desk->lent -= handle->has_lent;
    handle->port->desk->held -= handle->held;
    DL_DELETE(handle->port->handles, handle);
    HASH_DEL(handles, handle);
    buffer_free(&handle->content);
    framer_reset(&handle->framer);
    free(handle);
}

void handle_opened(struct handle *handle, uint64_t tag, int result)
{
    if (result < 0 && handle)
        handle_free(handle);
    answer_error(tag, result);
}

static int open_file(struct port *port, const struct place *place, const struct link_frame *frame)
{
    const struct file_kind *kind = place->kind;
    if (!kind)
        return -EISDIR;
    if ((frame->flags & O_ACCMODE) != (kind->write ? O_WRONLY : O_RDONLY))
        return -EACCES;
    if (port->desk->handles >= CONTROL_HANDLES_MAX)
        return -EMFILE;
    struct handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return -ENOMEM;
    *handle = (struct handle){.id = frame->handle,
                              .kind = kind,
                              .port = port,
                              .opener = frame->pid,
                              .framer = {.limit = FRAMING_SESSION_LIMIT},
                              .stream = place->stream};
    HASH_ADD(hh, handles, id, sizeof handle->id, handle);
    if (!handle->hh.tbl) {
        free(handle);
        return -ENOMEM;
    }
    DL_APPEND(port->handles, handle);
    port->desk->handles++;
    int result = place->reply ? reply_attach(place->reply, handle)
                 : kind->open ? kind->open(handle, frame->tag)
                              : 0;
    if (result <= 0)
        handle_opened(handle, frame->tag, result);
    return 0;
}

static int serve_path(const struct link_frame *frame)
{
    struct port *port = port_get(frame->session, frame->run);
    struct place place;
    int result = port ? resolve(port, frame->path, &place) : error_value(errno);
    if (result < 0)
        return result;
    if (frame->type == LINK_LIST)
        return list(port, &place, frame);
    if (frame->type == LINK_OPEN)
        return open_file(port, &place, frame);
    mode_t mode = place.kind ? S_IFREG | place.kind->mode : S_IFDIR | 0500;
    answer_with(frame->tag, (struct link_frame){.flags = mode});
    return 0;
}

/* A read, or with `data` a write. It has been answered unless the result is negative. */
static int transfer(struct handle *handle, uint64_t tag, uint64_t offset, const char *data,
                    size_t size)
{
    if (!data)
        return handle->kind->read ? handle->kind->read(handle, tag, offset, size) : -EBADF;
    ssize_t taken = handle->kind->write ? handle->kind->write(handle, data, size) : -EBADF;
    if (taken < 0)
        return (int)taken;
    answer_with(tag, (struct link_frame){.size = (uint64_t)taken});
    return 0;
}

static int park(struct handle *handle, const struct link_frame *frame, const char *data,
                size_t size)
{
    struct desk *desk = handle->port->desk;
    if (desk->parked >= CONTROL_PARKED_MAX || (data && desk->held + size > CONTROL_HELD_MAX))
        return -ENOBUFS;
    autofree struct parked *call = malloc(sizeof *call);
    autofree char *copy = data ? malloc(size + 1) : NULL;
    if (!call || (data && !copy))
        return -ENOMEM;
    *call = (struct parked){frame->tag, frame->offset, size, .handle = handle};
    HASH_ADD(hh, parked_calls, tag, sizeof call->tag, call);
    if (!call->hh.tbl)
        return -ENOMEM;
    if (data)
        call->data = memcpy(steal_pointer(&copy), data, size);
    desk->parked++;
    desk->held += data ? size : 0;
    DL_APPEND(handle->parked, call);
    call = NULL;
    return 0;
}

static int ready_events(const struct handle *handle)
{
    return handle->kind->poll ? handle->kind->poll(handle) : handle->kind->write ? POLLOUT : POLLIN;
}

void handle_wake(struct handle *handle)
{
    for (struct parked *call = handle->parked, *next; call; call = next) {
        next = call->next;
        int result = transfer(handle, call->tag, call->offset, call->data, call->size);
        if (result == -EAGAIN)
            break;
        if (result < 0)
            answer_error(call->tag, result);
        unpark(call);
    }
    if (handle->polled && ready_events(handle)) {
        handle->polled = false;
        sidecar_link_send(&(struct link_frame){
            .type = LINK_WAKE, .session = handle->port->desk->id, .handle = handle->id});
    }
}

static int serve_handle(const struct link_frame *frame)
{
    struct handle *handle = handle_find(frame->handle);
    if (!handle)
        return -EIO;
    if (frame->type == LINK_POLL) {
        handle->polled = true;
        answer_with(frame->tag, (struct link_frame){.flags = (uint64_t)ready_events(handle)});
        return 0;
    }
    if (frame->type == LINK_FLUSH) {
        answer_error(frame->tag, handle->kind->flush ? handle->kind->flush(handle, frame->pid) : 0);
        return 0;
    }
    const char *data = frame->type == LINK_WRITE ? frame->data : NULL;
    size_t size = data ? frame->data_length : MIN(frame->size, TRANSFER_MAX);
    int result = transfer(handle, frame->tag, frame->offset, data, size);
    if (result == -EAGAIN && !(frame->flags & O_NONBLOCK))
        return park(handle, frame, data, size);
    return result;
}

static void release(uint64_t id)
{
    struct handle *handle = handle_find(id);
    if (handle && handle->kind->release)
        handle->kind->release(handle);
    if (handle)
        handle_free(handle);
}

static void interrupt(uint64_t tag)
{
    struct parked *call;
    HASH_FIND(hh, parked_calls, &tag, sizeof tag, call);
    if (call) {
        answer_error(tag, -EINTR);
        unpark(call);
    }
}

static void on_frame(const struct link_frame *frame)
{
    int result = 0;
    if (frame->type == LINK_RELEASE)
        release(frame->handle);
    else if (frame->type == LINK_INTERRUPT)
        interrupt(frame->tag);
    else if (frame->type == LINK_STAT || frame->type == LINK_LIST || frame->type == LINK_OPEN)
        result = serve_path(frame);
    else
        result = serve_handle(frame);
    if (result < 0)
        answer_error(frame->tag, result);
}

static void on_session_closed(struct session *session)
{
    ports_close(session->id, NULL);
}

static void on_run_closed(struct run *run)
{
    if (run->session)
        ports_close(run->session->id, run->name);
}

const struct family control_family = {
    .name = "control",
    .stop = ports_close_all,
    .session_closed = on_session_closed,
    .run_closed = on_run_closed,
    .control_frame = on_frame,
};
