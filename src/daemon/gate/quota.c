#include "daemon/gate/quota.h"

#include <fts.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/table.h"
#include "daemon/thread.h"

struct open_file {
    ino_t ino;
    unsigned opens;
    int64_t nameless_bytes;
    UT_hash_handle hh;
};

struct usage {
    int64_t bytes, files, names;
};

struct quota {
    struct quota *next;
    char *dir;
    unsigned references; /* under registry_lock */
    atomic_bool active;
    pthread_mutex_t lock;
    struct quota_limits limits;
    struct usage used;
    bool is_counted; /* some count has reached every file, so `used` is not too low */
    int64_t nameless_bytes;
    int64_t next_recount;
    struct open_file *open_files;
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct quota *registry;

struct quota *quota_get(const char *dir)
{
    HOLD(&registry_lock);
    struct quota *quota = registry;
    while (quota && strcmp(quota->dir, dir) != 0)
        quota = quota->next;
    if (!quota) {
        autofree char *copy = strdup(dir);
        quota = copy ? malloc(sizeof *quota) : NULL;
        if (!quota)
            return NULL;
        *quota = (struct quota){.dir = steal_pointer(&copy),
                                .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
        LL_PREPEND(registry, quota);
    }
    quota->references++;
    return quota;
}

void quota_put(struct quota *quota)
{
    HOLD(&registry_lock);
    if (!quota || --quota->references > 0 || !registry)
        return;
    LL_DELETE(registry, quota);
    pthread_mutex_destroy(&quota->lock);
    free(quota->dir);
    free(quota);
}

bool quota_is_active(const struct quota *quota)
{
    return quota && quota->active;
}

void quota_lock(struct quota *quota)
{
    lock_order_take(LOCK_QUOTA);
    pthread_mutex_lock(&quota->lock);
}

void quota_unlock(struct quota *quota)
{
    pthread_mutex_unlock(&quota->lock);
    lock_order_release(LOCK_QUOTA);
}

/* False if part of the tree could not be read. */
static bool count_tree(const struct quota *quota, struct usage *used)
{
    FTS *walk = fts_open((char *[]){quota->dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!walk)
        return false;
    bool whole = true;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        int kind = entry->fts_info;
        const char *uncounted = quota->limits.uncounted;
        if (uncounted && entry->fts_level == 1 && strcmp(entry->fts_name, uncounted) == 0)
            fts_set(walk, entry, FTS_SKIP);
        if (kind == FTS_DNR || kind == FTS_NS || kind == FTS_ERR)
            whole &= entry->fts_errno == ENOENT;
        else if (kind != FTS_DP && entry->fts_level > 0)
            used->names++;
        if (kind == FTS_F || kind == FTS_SL || kind == FTS_DEFAULT)
            used->files++;
        if (kind == FTS_F) {
            const struct stat *st = entry->fts_statp;
            used->bytes += st->st_size / (quota->limits.per_name ? 1 : (off_t)MAX(st->st_nlink, 1));
        }
    }
    whole &= errno == 0;
    fts_close(walk);
    return whole;
}

void quota_recount(struct quota *quota)
{
    quota_lock(quota);
    int64_t start = clock_monotonic_ms();
    struct usage used = {0};
    /* A session can hide files from the count in a directory that is unreadable or too deep. */
    bool whole = count_tree(quota, &used);
    if (!whole)
        used =
            (struct usage){MAX(used.bytes, quota->used.bytes), MAX(used.files, quota->used.files),
                           MAX(used.names, quota->used.names)};
    quota->used = used;
    quota->is_counted |= whole;
    /* A session that keeps hitting the limit spends at most a tenth of the time in counting. */
    int64_t end = clock_monotonic_ms();
    quota->next_recount = quota->limits.per_name ? 0 : end + 10 * (end - start);
    quota_unlock(quota);
}

void quota_set_limits(struct quota *quota, const struct quota_limits *limits)
{
    bool active = limits->bytes || limits->file_size || limits->files || limits->names;
    quota_lock(quota);
    quota->limits = *limits;
    if (active && !quota->active) {
        quota->is_counted = false;
        quota_recount(quota);
    }
    quota->active = active;
    quota_unlock(quota);
}

static struct open_file *find_open(const struct quota *quota, ino_t ino)
{
    struct open_file *file;
    HASH_FIND(hh, quota->open_files, &ino, sizeof ino, file);
    return file;
}

/* What a change adds to the bytes that have a name. */
static int64_t named_growth(const struct quota *quota, const struct quota_change *change)
{
    const struct stat *file = change->file;
    if (!file)
        return change->growth;
    if (!S_ISREG(file->st_mode))
        return 0;
    int64_t before = (int64_t)file->st_nlink, after = before + change->names;
    if (!quota->limits.per_name) {
        before = MIN(before, 1);
        after = MIN(after, 1);
    }
    /* Sizes are bounded here only so that the product cannot overflow. */
    int64_t old_size = MIN(file->st_size, INT64_MAX >> 17);
    int64_t new_size = MIN(file->st_size + change->growth, INT64_MAX >> 17);
    return new_size * MIN(after, 65535) - old_size * MIN(before, 65535);
}

static bool is_over(uint64_t limit, int64_t used, int64_t more)
{
    return limit && more > 0 && (uint64_t)used + (uint64_t)more > limit;
}

static int find_excess(const struct quota *quota, const struct quota_change *change, char *reason,
                       size_t size)
{
    const struct quota_limits *limits = &quota->limits;
    bool nameless = change->file && change->file->st_nlink == 0;
    const struct {
        uint64_t limit;
        int64_t used, more;
        const char *unit;
    } checks[] = {
        {limits->file_size, change->file ? change->file->st_size : 0, change->growth,
         "bytes in one file"},
        {limits->bytes, quota->used.bytes + quota->nameless_bytes,
         nameless ? change->growth : named_growth(quota, change), "bytes in all"},
        {limits->files, quota->used.files, change->is_dir ? 0 : change->names, "files"},
        {limits->names, quota->used.names, change->names, "files and directories"},
    };
    if (!quota->is_counted && (change->growth > 0 || change->names > 0)) {
        snprintf(reason, size,
                 "the files cannot be counted while a directory is unreadable or lies too deep; "
                 "chmod, move or remove it");
        return -limits->error;
    }
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        if (!is_over(checks[i].limit, checks[i].used, checks[i].more))
            continue;
        snprintf(reason, size, "its limit is %" PRIu64 " %s", checks[i].limit, checks[i].unit);
        return -limits->error;
    }
    return 0;
}

int quota_check(struct quota *quota, const struct quota_change *change, char *reason,
                size_t reason_size)
{
    ASSERT_LOCKED(LOCK_QUOTA);
    int result = find_excess(quota, change, reason, reason_size);
    if (result == 0 || (quota->limits.keeps_count && quota->is_counted) ||
        clock_monotonic_ms() < quota->next_recount)
        return result;
    /* The sidecar or the owner may have removed files behind the count's back. */
    quota_recount(quota);
    return find_excess(quota, change, reason, reason_size);
}

void quota_apply(struct quota *quota, const struct quota_change *change)
{
    ASSERT_LOCKED(LOCK_QUOTA);
    struct usage *used = &quota->used;
    used->bytes = MAX(used->bytes + named_growth(quota, change), 0);
    used->names = MAX(used->names + change->names, 0);
    used->files = MAX(used->files + (change->is_dir ? 0 : change->names), 0);

    const struct stat *file = change->file;
    struct open_file *open = file ? find_open(quota, file->st_ino) : NULL;
    if (!open)
        return;
    bool nameless = (int64_t)file->st_nlink + change->names <= 0;
    int64_t bytes = nameless ? file->st_size + change->growth : 0;
    quota->nameless_bytes += bytes - open->nameless_bytes;
    open->nameless_bytes = bytes;
}

int quota_open(struct quota *quota, ino_t ino)
{
    struct open_file *file = find_open(quota, ino);
    if (!file) {
        file = calloc(1, sizeof *file);
        if (!file)
            return -ENOMEM;
        file->ino = ino;
        HASH_ADD(hh, quota->open_files, ino, sizeof ino, file);
        if (!file->hh.tbl) {
            free(file);
            return -ENOMEM;
        }
    }
    file->opens++;
    return 0;
}

void quota_close(struct quota *quota, ino_t ino)
{
    struct open_file *file = find_open(quota, ino);
    if (!file || --file->opens > 0)
        return;
    quota->nameless_bytes -= file->nameless_bytes;
    HASH_DEL(quota->open_files, file);
    free(file);
}

void quota_space(const struct quota *quota, uint64_t *total, uint64_t *available)
{
    uint64_t used = (uint64_t)(quota->used.bytes + quota->nameless_bytes);
    *total = quota->limits.bytes;
    *available = used < *total ? *total - used : 0;
}
