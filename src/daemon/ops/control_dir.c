#include "daemon/ops/control_dir.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/path.h"
#include "daemon/admin/relay.h"
#include "daemon/gate/view_tree.h"
#include "daemon/kernel/patch.h"
#include "daemon/kernel/process_parent.h"
#include "daemon/kernel/protocol.h"
#include "daemon/ops/listing.h"
#include "daemon/ops/operations.h"

enum {
    FIXED_SECONDS = 24 * 3600
};

struct control_handle {
    uint64_t id;
    const struct connection *connection;
    struct fuse_pollhandle *waiter;
    int feed; /* see daemon_feed(); or -1 */
    char run[NAME_LIMIT + 1];
    UT_hash_handle hh;
};

/* A query to the sidecar, with what its answer needs. */
struct control_query {
    struct sidecar_query relayed;
    struct node *node; /* the kernel keeps it known while the request lasts */
    struct fuse_file_info info;
    struct stat st;
    struct listing *listing;
    size_t size, page_size;
    off_t offset;
    bool is_fixed;
    char text[]; /* a view path, or the view tree's names */
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static struct control_handle *files;
static uint64_t last_id;

typedef void answer_fn(struct sidecar_query *relayed, const struct event_frame *frame);

/* Without memory it answers the request itself. */
static struct control_query *new_query(fuse_req_t req, answer_fn *answer, const char *text,
                                       size_t size)
{
    struct control_query *query = calloc(1, sizeof *query + size + 1);
    if (!query) {
        fuse_reply_err(req, ENOMEM);
        return NULL;
    }
    query->relayed = (struct sidecar_query){req, fuse_req_userdata(req), answer};
    query->size = size;
    if (text)
        memcpy(query->text, text, size);
    return query;
}

/* False, after answering the request, if the sidecar has refused. */
static bool is_granted(const struct sidecar_query *relayed, const struct event_frame *frame)
{
    if (frame->error)
        call_finish(&(struct call){.req = relayed->req},
                    frame->error > 0 && frame->error < 512 ? -frame->error : -EIO);
    return !frame->error;
}

static int process_of(fuse_req_t req)
{
    int process = fuse_req_ctx(req)->pid;
    process_parents(process, &process, 1);
    return process;
}

static void ask_about(struct control_query *query, const char *view_path, struct event_frame frame)
{
    char run[NAME_LIMIT + 1];
    frame.path = view_path_in_control(view_path, run);
    frame.run = run;
    relay_ask(&query->relayed, &frame);
}

static struct node *enter(struct control_query *query)
{
    struct connection *connection = query->relayed.connection;
    const struct judged_path judged = {
        .view_path = query->text, .is_control = true, .verdict.level = VERDICT_PASSAGE};
    /* The kernel locks an inode while a write waits, so each who opens a stream gets their own. */
    bool is_shared = query->is_fixed || !(query->st.st_mode & S_IWUSR);
    HOLD_CONNECTION(connection);
    if (!is_shared)
        node_unname(connection, query->node, path_name(query->text));
    struct node *node =
        node_enter(connection, query->node, path_name(query->text), &judged, &query->st);
    if (node) {
        node->lookups++;
        node_release(connection, node);
    }
    return node;
}

static void answer_lookup(struct sidecar_query *relayed, const struct event_frame *frame)
{
    struct control_query *query = (struct control_query *)relayed;
    if (!is_granted(relayed, frame))
        return;
    query->st.st_mode = (S_ISDIR(frame->flags) ? S_IFDIR : S_IFREG) | (frame->flags & 0700);
    struct node *node = enter(query);
    struct fuse_entry_param entry = {
        .ino = node_id(relayed->connection, node),
        .attr = query->st,
        .attr_timeout = FIXED_SECONDS,
        .entry_timeout = query->is_fixed ? FIXED_SECONDS : 0,
    };
    entry.attr.st_ino = entry_shown_ino(relayed->connection->session, 0, query->st.st_ino);
    if (node)
        fuse_reply_entry(relayed->req, &entry);
    else
        fuse_reply_err(relayed->req, ENOMEM);
}

/* False for the names that the daemon serves itself: inbox and outbox. */
static bool look_up(const struct call *call, const struct parent_dir *parent, const char *name)
{
    autojudged struct judged_path judged = {0};
    int result = gate_child(call, &parent->judged, name, &judged);
    if (result < 0 || !judged.is_control) {
        call_fail(call, result);
        return result < 0;
    }
    struct control_query *query =
        new_query(call->req, answer_lookup, judged.view_path, strlen(judged.view_path));
    if (!query)
        return true;
    char run[NAME_LIMIT + 1];
    query->node = parent->node;
    query->is_fixed = !*view_path_in_control(parent->judged.view_path, run);
    view_tree_stat(call->session, judged.view_path, 0, &query->st);
    ask_about(query, judged.view_path, (struct event_frame){EVENT_STAT});
    return true;
}

static mode_t mode_of(const struct call *call, const struct node *node)
{
    HOLD_CONNECTION(call->connection);
    return node->mode;
}

static int check_access(const struct call *call, const struct node *node, int mask)
{
    bool is_trusted = call->uid == call->session->rules->user.uid || call->uid == geteuid();
    if (call->connection->shared && !is_trusted)
        return -EACCES;
    return (unsigned)mask & ~(mode_of(call, node) >> 6) & 7 ? -EACCES : 0;
}

static int reply_names(fuse_req_t req, struct node *dir, struct listing **listing, size_t size,
                       off_t offset)
{
    struct connection *connection = fuse_req_userdata(req);
    const struct call call = {req, connection, connection->session};
    return listing_reply(&call, &(struct parent_dir){dir}, listing, size, offset, NULL);
}

static void answer_list(struct sidecar_query *relayed, const struct event_frame *frame)
{
    struct control_query *query = (struct control_query *)relayed;
    autolisting struct listing *listing = query->listing;
    if (!is_granted(relayed, frame))
        return;
    autobuffer struct buffer names = {0};
    buffer_append(&names, frame->data, frame->data_length);
    for (size_t at = 0; at < query->size; at += strlen(query->text + at) + 1) {
        buffer_puts(&names, query->text + at);
        buffer_append(&names, "/", 2);
    }
    int result = names.failed ? -ENOMEM : listing_take_names(listing, names.data, names.length);
    call_fail(
        &(struct call){.req = relayed->req},
        result
            ?: reply_names(relayed->req, query->node, &listing, query->page_size, query->offset));
}

static int read_directory(const struct call *call, struct node *node, size_t size, off_t offset)
{
    int result = check_access(call, node, R_OK);
    if (result < 0)
        return result;
    autolisting struct listing *listing = listing_get(call->connection, node, offset);
    if (!listing || listing->is_taken)
        return listing ? reply_names(call->req, node, &listing, size, offset) : -ENOMEM;
    autobuffer struct buffer own = {0};
    view_tree_list(call->session, node->view_path, &own);
    struct control_query *query = new_query(call->req, answer_list, own.data, own.length);
    if (query) {
        query->node = node;
        query->listing = steal_pointer(&listing);
        query->page_size = size;
        query->offset = offset;
        ask_about(query, node->view_path, (struct event_frame){EVENT_LIST});
    }
    return 0;
}

static struct control_handle *find_file(uint64_t id)
{
    struct control_handle *file;
    HASH_FIND(hh, files, &id, sizeof id, file);
    return file;
}

/* With the lock. */
static void close_file(struct control_handle *file)
{
    relay_tell(&(struct event_frame){EVENT_RELEASE, .session = file->connection->session->id,
                                     .handle = file->id, .run = file->run});
    if (file->waiter)
        fuse_pollhandle_destroy(file->waiter);
    close_fd(&file->feed);
    HASH_DEL(files, file);
    free(file);
}

static void release_file(uint64_t id)
{
    HOLD(&files_lock);
    struct control_handle *file = find_file(id);
    if (file)
        close_file(file);
}

static void answer_open(struct sidecar_query *relayed, const struct event_frame *frame)
{
    struct control_query *query = (struct control_query *)relayed;
    if (is_granted(relayed, frame))
        fuse_reply_open(relayed->req, &query->info);
    else
        release_file(query->info.fh);
}

static uint64_t add_file(const struct connection *connection, const char *view_path)
{
    struct control_handle *file = calloc(1, sizeof *file);
    if (!file)
        return 0;
    HOLD(&files_lock);
    file->id = ++last_id;
    file->feed = -1;
    file->connection = connection;
    view_path_in_control(view_path, file->run);
    HASH_ADD(hh, files, id, sizeof file->id, file);
    if (file->hh.tbl)
        return file->id;
    free(file);
    return 0;
}

static int open_file(const struct call *call, struct node *node, const struct fuse_file_info *info)
{
    int result = check_access(call, node, F_OK);
    if (result < 0)
        return result;
    struct control_query *query = new_query(call->req, answer_open, NULL, 0);
    if (!query)
        return 0;
    query->info = *info;
    query->info.direct_io = true;
    query->info.noflush = (info->flags & O_ACCMODE) == O_RDONLY;
    if (!(query->info.fh = add_file(call->connection, node->view_path))) {
        free(query);
        return -ENOMEM;
    }
    ask_about(query, node->view_path,
              (struct event_frame){EVENT_OPEN, .handle = query->info.fh,
                                   .flags = (unsigned)info->flags, .pid = process_of(call->req)});
    return 0;
}

static void ask_of_file(fuse_req_t req, const struct fuse_file_info *info, answer_fn *answer,
                        struct event_frame frame)
{
    char run[NAME_LIMIT + 1] = "";
    pthread_mutex_lock(&files_lock);
    const struct control_handle *file = find_file(info->fh);
    if (file)
        memcpy(run, file->run, sizeof run);
    pthread_mutex_unlock(&files_lock);
    frame.handle = info->fh;
    frame.flags = (unsigned)info->flags;
    frame.run = run;
    struct control_query *query = new_query(req, answer, NULL, 0);
    if (!query)
        return;
    query->size = frame.size;
    relay_ask(&query->relayed, &frame);
}

static void answer_read(struct sidecar_query *relayed, const struct event_frame *frame)
{
    if (is_granted(relayed, frame))
        fuse_reply_buf(relayed->req, frame->data,
                       MIN(frame->data_length, ((struct control_query *)relayed)->size));
}

bool control_feed(uint64_t id, int *socket)
{
    HOLD(&files_lock);
    struct control_handle *file = find_file(id);
    if (!file || file->feed >= 0)
        return false;
    file->feed = steal_fd(socket);
    return file->feed >= 0;
}

static ssize_t read_feed(uint64_t id, char *data, size_t size)
{
    HOLD(&files_lock);
    const struct control_handle *file = find_file(id);
    return file && file->feed >= 0 ? recv(file->feed, data, size, MSG_DONTWAIT) : 0;
}

static void control_read(fuse_req_t req, fuse_ino_t id UNUSED, size_t size, off_t offset,
                         struct fuse_file_info *info)
{
    char *data = request_scratch();
    /* After an answer of the largest size, the kernel would hold it back and ask for more. */
    ssize_t got = read_feed(info->fh, data, MIN(size, KERNEL_TRANSFER_MAX / 2));
    if (got > 0) {
        fuse_reply_buf(req, data, (size_t)got);
        return;
    }
    ask_of_file(req, info, answer_read,
                (struct event_frame){EVENT_READ, .offset = (uint64_t)offset, .size = size});
}

static void answer_write(struct sidecar_query *relayed, const struct event_frame *frame)
{
    if (is_granted(relayed, frame))
        fuse_reply_write(relayed->req, MIN(frame->size, ((struct control_query *)relayed)->size));
}

static void control_write(fuse_req_t req, fuse_ino_t id UNUSED, const char *data, size_t size,
                          off_t offset UNUSED, struct fuse_file_info *info)
{
    ask_of_file(req, info, answer_write,
                (struct event_frame){EVENT_WRITE, .size = size, .data = data, .data_length = size});
}

static void answer_flush(struct sidecar_query *relayed, const struct event_frame *frame)
{
    if (is_granted(relayed, frame))
        fuse_reply_err(relayed->req, 0);
}

static void control_flush(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info)
{
    ask_of_file(req, info, answer_flush, (struct event_frame){EVENT_FLUSH, .pid = process_of(req)});
}

static void answer_poll(struct sidecar_query *relayed, const struct event_frame *frame)
{
    fuse_reply_poll(relayed->req, frame->error ? POLLERR : (unsigned)frame->flags);
}

static void control_poll(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info,
                         struct fuse_pollhandle *waiter)
{
    pthread_mutex_lock(&files_lock);
    struct control_handle *file = find_file(info->fh);
    if (file && !file->waiter)
        file->waiter = steal_pointer(&waiter);
    pthread_mutex_unlock(&files_lock);
    if (waiter)
        fuse_pollhandle_destroy(waiter);
    ask_of_file(req, info, answer_poll, (struct event_frame){EVENT_POLL});
}

void control_wake(uint64_t id)
{
    HOLD(&files_lock);
    for (struct control_handle *file = id ? find_file(id) : files; file;
         file = id ? NULL : file->hh.next)
        if (file->waiter)
            fuse_lowlevel_notify_poll(file->waiter);
}

static void control_release(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info)
{
    release_file(info->fh);
    fuse_reply_err(req, 0);
}

void control_end(const struct connection *connection)
{
    HOLD(&files_lock);
    for (struct control_handle *file = files, *next; file; file = next) {
        next = file->hh.next;
        if (file->connection == connection)
            close_file(file);
    }
}

static void control_lookup(fuse_req_t req, fuse_ino_t id, const char *name)
{
    struct call call = call_begin(req);
    autoparent struct parent_dir parent = {0};
    int result = parent_resolve(&call, id, &parent);
    bool is_answered = result < 0 || look_up(&call, &parent, name);
    call_fail(&call, result);
    call_end(&call);
    if (!is_answered)
        op_lookup(req, id, name);
}

static void control_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info UNUSED)
{
    autocall struct call call = call_begin(req);
    const struct node *node = node_of(call.connection, id);
    struct stat st;
    view_tree_stat(call.session, node->view_path, mode_of(&call, node), &st);
    st.st_ino = entry_shown_ino(call.session, 0, st.st_ino);
    fuse_reply_attr(req, &st, FIXED_SECONDS);
}

/* A shell's redirection truncates, which means nothing here. */
static void control_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted UNUSED, int which,
                            struct fuse_file_info *info)
{
    if (which & FUSE_SET_ATTR_SIZE)
        control_getattr(req, id, info);
    else
        fuse_reply_err(req, EPERM);
}

static void control_access(fuse_req_t req, fuse_ino_t id, int mask)
{
    autocall struct call call = call_begin(req);
    call_finish(&call, check_access(&call, node_of(call.connection, id), mask));
}

static void control_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    int result = check_access(&call, node_of(call.connection, id), R_OK);
    if (result == 0)
        fuse_reply_open(req, info);
    call_fail(&call, result);
}

static void control_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                                struct fuse_file_info *info UNUSED)
{
    struct node *node = node_of(fuse_req_userdata(req), id);
    if (listing_reply_if_over(req, node, offset))
        return;
    autocall struct call call = call_begin(req);
    call_fail(&call, read_directory(&call, node, size, offset));
}

static void control_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    call_fail(&call, open_file(&call, node_of(call.connection, id), info));
}

static void control_listxattr(fuse_req_t req, fuse_ino_t id UNUSED, size_t size)
{
    if (size)
        fuse_reply_buf(req, NULL, 0);
    else
        fuse_reply_xattr(req, 0);
}

/* Defines control_NAME(), which gives the same answer to every request. */
#define ALWAYS(name, number, ...)                                                                  \
    static void control_##name(fuse_req_t req, fuse_ino_t id, __VA_ARGS__)                         \
    {                                                                                              \
        fuse_reply_err(req, number);                                                               \
    }

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
ALWAYS(getxattr, ENODATA, const char *name, size_t size)
ALWAYS(fsync, 0, int only_data, struct fuse_file_info *info)
ALWAYS(fallocate, EOPNOTSUPP, int mode, off_t offset, off_t length, struct fuse_file_info *info)
ALWAYS(lseek, EINVAL, off_t offset, int whence, struct fuse_file_info *info)
ALWAYS(getlk, ENOLCK, struct fuse_file_info *info, struct flock *lock)
ALWAYS(setlk, ENOLCK, struct fuse_file_info *info, struct flock *lock, int waits)
ALWAYS(flock, ENOLCK, struct fuse_file_info *info, int operation)
/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop

const struct fuse_lowlevel_ops control_operations = {
    .lookup = control_lookup,
    .getattr = control_getattr,
    .setattr = control_setattr,
    .access = control_access,
    .getxattr = control_getxattr,
    .listxattr = control_listxattr,
    .opendir = control_opendir,
    .readdirplus = control_readdirplus,
    .open = control_open,
    .read = control_read,
    .write = control_write,
    .flush = control_flush,
    .release = control_release,
    .poll = control_poll,
    .fsync = control_fsync,
    .fallocate = control_fallocate,
    .lseek = control_lseek,
    .getlk = control_getlk,
    .setlk = control_setlk,
    .flock = control_flock,
};
