/*
 * Times one kind of work on the files of many directories, with plain system calls or with a batch
 * of io_uring for each directory, and prints the seconds. bench/batches.py runs it.
 *
 * usage: batched-calls METHOD one|threads SOURCE [TARGET]
 * SOURCE has the directories 0, 1, 2 and so on, which hold small files. Copies go to TARGET.
 */
#include <err.h>
#include <liburing.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/file_copy.h"
#include "base/parallel.h"

enum {
    FILES_MAX = 256,
    FILE_BYTES = 16 << 10,
    DESCRIPTORS_MAX = 4096,
};

struct file {
    char name[NAME_MAX + 1];
    ino_t ino;
    int fd, copy, size;
    struct statx st;
};

/* One directory. */
struct batch {
    int dir, target;
    size_t count;
    struct file files[FILES_MAX];
    char content[FILES_MAX][FILE_BYTES];
    struct io_uring ring;
    bool has_ring;
};

#define EACH_FILE(file, batch)                                                                     \
    for (struct file * (file) = (batch)->files; (file) < (batch)->files + (batch)->count; (file)++)

static int checked(long result, const char *call)
{
    if (result < 0)
        err(1, "%s", call);
    return (int)result;
}

static char *content_of(struct batch *batch, const struct file *file)
{
    return batch->content[file - batch->files];
}

/* The next request. Its result will go to *result, if that is given. */
static struct io_uring_sqe *ring_add(struct batch *batch, int *result)
{
    unsigned flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    if (!batch->has_ring && (errno = -io_uring_queue_init(2 * FILES_MAX, &batch->ring, flags)))
        err(1, "io_uring_setup");
    batch->has_ring = true;
    struct io_uring_sqe *request = io_uring_get_sqe(&batch->ring);
    io_uring_sqe_set_data(request, result);
    return request;
}

static void ring_run(struct batch *batch)
{
    unsigned count = io_uring_sq_ready(&batch->ring);
    io_uring_submit_and_wait(&batch->ring, count);
    for (struct io_uring_cqe *done; count > 0; count--) {
        int failure = io_uring_wait_cqe(&batch->ring, &done) ?: done->res < 0 ? done->res : 0;
        if ((errno = -failure))
            err(1, "io_uring");
        int *result = io_uring_cqe_get_data(done);
        if (result)
            *result = done->res;
        io_uring_cqe_seen(&batch->ring, done);
    }
}

static void stat_plain(struct batch *batch)
{
    EACH_FILE (file, batch)
        checked(statx(batch->dir, file->name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &file->st),
                "statx");
}

static int by_inode(const void *a, const void *b)
{
    const struct file *left = a, *right = b;
    return (left->ino > right->ino) - (left->ino < right->ino);
}

static void stat_sorted(struct batch *batch)
{
    qsort(batch->files, batch->count, sizeof *batch->files, by_inode);
    stat_plain(batch);
}

static void stat_ring(struct batch *batch)
{
    EACH_FILE (file, batch)
        io_uring_prep_statx(ring_add(batch, NULL), batch->dir, file->name, AT_SYMLINK_NOFOLLOW,
                            STATX_BASIC_STATS, &file->st);
    ring_run(batch);
}

static void open_file(const struct batch *batch, struct file *file)
{
    file->fd = checked(openat(batch->dir, file->name, O_RDONLY | O_CLOEXEC), "open");
}

static void ahead_by_fadvise(struct batch *batch)
{
    EACH_FILE (file, batch) {
        open_file(batch, file);
        posix_fadvise(file->fd, 0, FILE_BYTES, POSIX_FADV_WILLNEED);
    }
}

static void queue_reads(struct batch *batch)
{
    EACH_FILE (file, batch)
        io_uring_prep_read(ring_add(batch, &file->size), file->fd, content_of(batch, file),
                           FILE_BYTES, 0);
}

/* The kernel merges the reads of one submission where the files are neighbours on the disk. */
static void ahead_by_ring(struct batch *batch)
{
    EACH_FILE (file, batch)
        open_file(batch, file);
    queue_reads(batch);
    ring_run(batch);
}

static void close_files(struct batch *batch)
{
    EACH_FILE (file, batch)
        close(file->fd);
}

static void read_plain(struct batch *batch)
{
    EACH_FILE (file, batch) {
        open_file(batch, file);
        checked(read(file->fd, batch->content[0], FILE_BYTES), "read");
        close(file->fd);
    }
}

/* The reader opens each file again, as the daemon would for a command's own open. */
static void read_fadvise(struct batch *batch)
{
    ahead_by_fadvise(batch);
    close_files(batch);
    read_plain(batch);
}

static void read_ring(struct batch *batch)
{
    ahead_by_ring(batch);
    close_files(batch);
    read_plain(batch);
}

static void copy_opened(const struct batch *batch, const struct file *file)
{
    int copy = checked(
        openat(batch->target, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), "create");
    if ((errno = -file_copy(file->fd, copy)))
        err(1, "copy");
    close(copy);
    close(file->fd);
}

static void copy_plain(struct batch *batch)
{
    EACH_FILE (file, batch) {
        open_file(batch, file);
        copy_opened(batch, file);
    }
}

static void copy_fadvise(struct batch *batch)
{
    ahead_by_fadvise(batch);
    EACH_FILE (file, batch)
        copy_opened(batch, file);
}

static void copy_ring_reads(struct batch *batch)
{
    ahead_by_ring(batch);
    EACH_FILE (file, batch)
        copy_opened(batch, file);
}

static void copy_ring(struct batch *batch)
{
    EACH_FILE (file, batch)
        io_uring_prep_openat(ring_add(batch, &file->fd), batch->dir, file->name, O_RDONLY, 0);
    ring_run(batch);
    queue_reads(batch);
    EACH_FILE (file, batch)
        io_uring_prep_openat(ring_add(batch, &file->copy), batch->target, file->name,
                             O_WRONLY | O_CREAT | O_EXCL, 0644);
    ring_run(batch);
    EACH_FILE (file, batch)
        io_uring_prep_write(ring_add(batch, NULL), file->copy, content_of(batch, file),
                            (unsigned)file->size, 0);
    ring_run(batch);
    EACH_FILE (file, batch) {
        io_uring_prep_close(ring_add(batch, NULL), file->fd);
        io_uring_prep_close(ring_add(batch, NULL), file->copy);
    }
    ring_run(batch);
}

static const struct method {
    const char *name;
    void (*work)(struct batch *);
} methods[] = {
    {"stat-plain", stat_plain},           {"stat-sorted", stat_sorted},   {"stat-ring", stat_ring},
    {"read-plain", read_plain},           {"read-fadvise", read_fadvise}, {"read-ring", read_ring},
    {"copy-plain", copy_plain},           {"copy-fadvise", copy_fadvise}, {"copy-ring", copy_ring},
    {"copy-ring-reads", copy_ring_reads},
};

struct job {
    const struct method *method;
    int source, target;
};

static int work_on_directory(void *context, size_t index)
{
    static _Thread_local struct batch *batch;
    if (!batch && !(batch = calloc(1, sizeof *batch)))
        err(1, "calloc");
    const struct job *job = context;
    char name[32];
    snprintf(name, sizeof name, "%zu", index);
    autodir struct dir dir = dir_open(job->source, name);
    batch->dir = dir.fd;
    batch->count = 0;
    EACH_DIR_ENTRY (entry, &dir) {
        if (batch->count == FILES_MAX)
            errx(1, "a directory has more than %d files", FILES_MAX);
        batch->files[batch->count].ino = entry->d_ino;
        stpcpy(batch->files[batch->count++].name, entry->d_name);
    }
    if (dir.error < 0 || batch->count == 0)
        return dir.error;
    autoclose int target = -1;
    if (job->target >= 0) {
        checked(mkdirat(job->target, name, 0755), "mkdir");
        batch->target = target = checked(openat(job->target, name, O_PATH | O_CLOEXEC), name);
    }
    job->method->work(batch);
    return 0;
}

/* Growing the table of descriptors takes milliseconds once a process has threads. */
static void make_room_for_descriptors(void)
{
    const struct rlimit limit = {DESCRIPTORS_MAX, DESCRIPTORS_MAX};
    checked(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
    close(checked(dup2(STDOUT_FILENO, DESCRIPTORS_MAX - 1), "dup2"));
}

int main(int argc, char **argv)
{
    struct job job = {.target = -1};
    for (size_t i = 0; argc >= 4 && i < ARRAY_SIZE(methods); i++) {
        if (strcmp(argv[1], methods[i].name) == 0)
            job.method = &methods[i];
    }
    if (!job.method)
        errx(2, "usage: batched-calls METHOD one|threads SOURCE [TARGET]");
    autodir struct dir source = dir_open(AT_FDCWD, argv[3]);
    size_t count = 0;
    while (dir_next(&source))
        count++;
    job.source = source.fd;
    if (argc > 4)
        job.target = checked(open(argv[4], O_PATH | O_CLOEXEC), argv[4]);
    make_room_for_descriptors();
    size_t chunk = strcmp(argv[2], "threads") == 0 ? 1 : count + 1;
    int64_t start = clock_read_ns(CLOCK_MONOTONIC);
    if ((errno = -(source.error ?: parallel_for(count, chunk, work_on_directory, &job))))
        err(1, "%s", argv[3]);
    printf("%f\n", (double)(clock_read_ns(CLOCK_MONOTONIC) - start) / 1e9);
    return 0;
}
