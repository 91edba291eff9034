
#include "sidecar/control/control.h"

#include "sidecar/daemon_events.h"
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
struct blocked_io {
    uint64_t tag, offset;
    size_t size;
    char *data; /* what is to be written; NULL for a read */
    struct open_control_file *file;
    struct blocked_io *prev, *next;
    UT_hash_handle hh;
};

static struct open_control_file *files;
static struct blocked_io *blocked_by_tag;

/* The top of the directory. A row without a kind is a directory. */
static const struct {
    const char *name;
    const struct file_kind *kind;
} top[] = {
    {"session", &session_file_kind},
    {"history", &history_file_kind},
    {"denials", &denials_file_kind},
    {"ctl", &ctl_file_kind},
    {"replies", NULL},
    {"exec", NULL},
};

struct resolved_path {
    const struct file_kind *kind; /* NULL for a directory */
    struct reply *reply;
    int stream;
};

static int resolve(const struct control_dir *dir, const char *path, struct resolved_path *target)
{
    *target = (struct resolved_path){0};
    if (!*path)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(top); i++) {
        target->kind = top[i].kind;
        if (strcmp(path, top[i].name) == 0)
            return 0;
    }
    if (text_starts_with(path, "replies/")) {
        *target = (struct resolved_path){&reply_file_kind,
                                         control_dir_find_reply(dir, strchr(path, '/') + 1)};
        return target->reply ? 0 : -ENOENT;
    }
    if (!text_starts_with(path, "exec/"))
        return -ENOENT;
    const char *start = strchr(path, '/') + 1, *end = strchrnul(start, '/');
    char id[NAME_LIMIT + 2];
    snprintf(id, sizeof id, "%.*s", (int)(end - start), start);
    *target = (struct resolved_path){NULL, control_dir_find_reply(dir, id)};
    if (!target->reply || !target->reply->streams)
        return -ENOENT;
    for (int i = 0; *end && i < STREAM_COUNT; i++)
        if (strcmp(end + 1, stream_names[i]) == 0)
            *target =
                (struct resolved_path){i ? &output_file_kind : &input_file_kind, target->reply, i};
    return *end && !target->kind ? -ENOENT : 0;
}

static void answer_with(uint64_t tag, struct event_frame answer)
{
    answer.type = EVENT_ANSWER;
    answer.tag = tag;
    daemon_events_send(&answer);
}

void control_answer(uint64_t tag, const void *data, size_t length)
{
    answer_with(tag, (struct event_frame){.data = data, .data_length = length});
}

static void answer_error(uint64_t tag, int result)
{
    answer_with(tag, (struct event_frame){.error = -result});
}

static void add_name(struct buffer *names, const char *name, bool is_dir)
{
    buffer_puts(names, name);
    buffer_append(names, is_dir ? "/" : "", is_dir ? 2 : 1);
}

static int list(const struct control_dir *dir, const struct resolved_path *target,
                const struct event_frame *frame)
{
    if (target->kind)
        return -ENOTDIR;
    autobuffer struct buffer names = {0};
    if (target->reply) {
        for (int i = 0; i < STREAM_COUNT; i++)
            add_name(&names, stream_names[i], false);
    } else if (!*frame->path) {
        for (size_t i = 0; i < ARRAY_SIZE(top); i++)
            add_name(&names, top[i].name, !top[i].kind);
    } else {
        bool execs = strcmp(frame->path, "exec") == 0;
        for (const struct reply *each = dir->replies; each; each = each->hh.next)
            if (!execs || each->streams)
                add_name(&names, each->id, execs);
    }
    if (names.failed)
        return -ENOMEM;
    control_answer(frame->tag, names.data, names.length);
    return 0;
}

struct open_control_file *control_file_find(uint64_t id)
{
    struct open_control_file *file;
    HASH_FIND(hh, files, &id, sizeof id, file);
    return file;
}

static void unblock(struct blocked_io *io)
{
    struct session_control *control = io->file->dir->control;
    control->blocked--;
    control->buffered -= io->data ? io->size : 0;
    DL_DELETE(io->file->blocked, io);
    HASH_DEL(blocked_by_tag, io);
    free(io->data);
    free(io);
}

void control_file_free(struct open_control_file *file)
{
    for (struct blocked_io *io = file->blocked, *next; io; io = next) {
        next = io->next;
        answer_error(io->tag, -EIO);
        unblock(io);
    }
    reply_detach(file);
    file->dir->control->files--;
    file->dir->control->shared_sockets -= file->shares_socket;
    file->dir->control->buffered -= file->buffered;
    DL_DELETE(file->dir->files, file);
    HASH_DEL(files, file);
    buffer_free(&file->content);
    framer_reset(&file->framer);
    free(file);
}

void control_file_opened(struct open_control_file *file, uint64_t tag, int result)
{
    if (result < 0 && file)
        control_file_free(file);
    answer_error(tag, result);
}

static int open_path(struct control_dir *dir, const struct resolved_path *target,
                     const struct event_frame *frame)
{
    const struct file_kind *kind = target->kind;
    if (!kind)
        return -EISDIR;
    if ((frame->flags & O_ACCMODE) != (kind->write ? O_WRONLY : O_RDONLY))
        return -EACCES;
    if (dir->control->files >= CONTROL_FILES_MAX)
        return -EMFILE;
    struct open_control_file *file = calloc(1, sizeof *file);
    if (!file)
        return -ENOMEM;
    *file = (struct open_control_file){.id = frame->handle,
                                       .kind = kind,
                                       .dir = dir,
                                       .opener = frame->pid,
                                       .framer = {.limit = FRAMING_SESSION_LIMIT},
                                       .stream = target->stream};
    HASH_ADD(hh, files, id, sizeof file->id, file);
    if (!file->hh.tbl) {
        free(file);
        return -ENOMEM;
    }
    DL_APPEND(dir->files, file);
    dir->control->files++;
    int result = target->reply ? reply_attach(target->reply, file)
                 : kind->open  ? kind->open(file, frame->tag)
                               : 0;
    if (result <= 0)
        control_file_opened(file, frame->tag, result);
    return 0;
}

static int serve_path(const struct event_frame *frame)
{
    struct control_dir *dir = control_dir_get(frame->session, frame->run);
    struct resolved_path target;
    int result = dir ? resolve(dir, frame->path, &target) : error_value(errno);
    if (result < 0)
        return result;
    if (frame->type == EVENT_LIST)
        return list(dir, &target, frame);
    if (frame->type == EVENT_OPEN)
        return open_path(dir, &target, frame);
    mode_t mode = target.kind ? S_IFREG | target.kind->mode : S_IFDIR | 0500;
    answer_with(frame->tag, (struct event_frame){.flags = mode});
    return 0;
}

/* A read, or with `data` a write. It has been answered unless the result is negative. */
static int transfer(struct open_control_file *file, uint64_t tag, uint64_t offset, const char *data,
                    size_t size)
{
    if (!data)
        return file->kind->read ? file->kind->read(file, tag, offset, size) : -EBADF;
    ssize_t taken = file->kind->write ? file->kind->write(file, data, size) : -EBADF;
    if (taken < 0)
        return (int)taken;
    answer_with(tag, (struct event_frame){.size = (uint64_t)taken});
    return 0;
}

static int block(struct open_control_file *file, const struct event_frame *frame, const char *data,
                 size_t size)
{
    struct session_control *control = file->dir->control;
    if (control->blocked >= CONTROL_BLOCKED_MAX ||
        (data && control->buffered + size > CONTROL_BUFFERED_MAX))
        return -ENOBUFS;
    autofree struct blocked_io *io = malloc(sizeof *io);
    autofree char *copy = data ? malloc(size + 1) : NULL;
    if (!io || (data && !copy))
        return -ENOMEM;
    *io = (struct blocked_io){frame->tag, frame->offset, size, .file = file};
    HASH_ADD(hh, blocked_by_tag, tag, sizeof io->tag, io);
    if (!io->hh.tbl)
        return -ENOMEM;
    if (data)
        io->data = memcpy(steal_pointer(&copy), data, size);
    control->blocked++;
    control->buffered += data ? size : 0;
    DL_APPEND(file->blocked, io);
    io = NULL;
    return 0;
}

static int ready_events(const struct open_control_file *file)
{
    return file->kind->poll ? file->kind->poll(file) : file->kind->write ? POLLOUT : POLLIN;
}

void control_file_wake(struct open_control_file *file)
{
    for (struct blocked_io *io = file->blocked, *next; io; io = next) {
        next = io->next;
        int result = transfer(file, io->tag, io->offset, io->data, io->size);
        if (result == -EAGAIN)
            break;
        if (result < 0)
            answer_error(io->tag, result);
        unblock(io);
    }
    if (file->polled && ready_events(file)) {
        file->polled = false;
        daemon_events_send(&(struct event_frame){
            .type = EVENT_WAKE, .session = file->dir->control->session->id, .handle = file->id});
    }
}

static int serve_file(const struct event_frame *frame)
{
    struct open_control_file *file = control_file_find(frame->handle);
    if (!file)
        return -EIO;
    if (frame->type == EVENT_POLL) {
        file->polled = true;
        answer_with(frame->tag, (struct event_frame){.flags = (uint64_t)ready_events(file)});
        return 0;
    }
    if (frame->type == EVENT_FLUSH) {
        answer_error(frame->tag, file->kind->flush ? file->kind->flush(file, frame->pid) : 0);
        return 0;
    }
    const char *data = frame->type == EVENT_WRITE ? frame->data : NULL;
    size_t size = data ? frame->data_length : MIN(frame->size, TRANSFER_MAX);
    int result = transfer(file, frame->tag, frame->offset, data, size);
    if (result == -EAGAIN && !(frame->flags & O_NONBLOCK))
        return block(file, frame, data, size);
    return result;
}

static void release(uint64_t id)
{
    struct open_control_file *file = control_file_find(id);
    if (file && file->kind->release)
        file->kind->release(file);
    if (file)
        control_file_free(file);
}

static void interrupt(uint64_t tag)
{
    struct blocked_io *io;
    HASH_FIND(hh, blocked_by_tag, &tag, sizeof tag, io);
    if (io) {
        answer_error(tag, -EINTR);
        unblock(io);
    }
}

void control_take_frame(const struct event_frame *frame)
{
    int result = 0;
    if (frame->type == EVENT_RELEASE)
        release(frame->handle);
    else if (frame->type == EVENT_INTERRUPT)
        interrupt(frame->tag);
    else if (frame->type == EVENT_STAT || frame->type == EVENT_LIST || frame->type == EVENT_OPEN)
        result = serve_path(frame);
    else
        result = serve_file(frame);
    if (result < 0)
        answer_error(frame->tag, result);
}

static void on_session_closed(struct session *session)
{
    control_dirs_close(session, NULL);
}

static void stop(void)
{
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        control_dirs_close(each, NULL);
}

static void on_run_closed(struct run *run)
{
    if (run->session)
        control_dirs_close(run->session, run->name);
}

const struct op_group control_op_group = {
    .stop = stop,
    .session_closed = on_session_closed,
    .run_closed = on_run_closed,
};
