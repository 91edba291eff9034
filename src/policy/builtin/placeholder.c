#include "policy/builtin/placeholder.h"

#include <limits.h>
#include <string.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/path.h"
#include "policy/private.h"

/* What an index has said of one placeholder. Git asks for each, and an index can be large. */
struct cached_index_entry {
    uint64_t index_stamp;
    struct git_index_stat stat; /* its mode is 0 if the index expects no file */
};

static int compare(const void *a, const void *b)
{
    const struct policy_placeholder *left = a, *right = b;
    return strcmp(left->path, right->path)
               ?: (left->is_dir - right->is_dir ?: strcmp(left->git_dir, right->git_dir));
}

void placeholder_set(struct policy_data *data, struct buffer *placeholders)
{
    struct policy_placeholder *items = (void *)placeholders->data;
    size_t count = placeholders->length / sizeof *items, kept = 0;
    data->arena.failed |= placeholders->failed;
    data->public.placeholder_count = 0;
    struct policy_placeholder *copy = count ? arena_array(&data->arena, count, sizeof *copy) : NULL;
    if (!copy)
        return;
    qsort(items, count, sizeof *items, compare);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(items[i - 1].path, items[i].path) != 0)
            copy[kept++] = items[i];
    data->public.placeholders = copy;
    data->public.placeholder_count = kept;
}

static int compare_path(const void *path, const void *placeholder)
{
    return strcmp(path, ((const struct policy_placeholder *)placeholder)->path);
}

const struct policy_placeholder *placeholder_find(const struct policy *policy, const char *path)
{
    if (policy->placeholder_count == 0)
        return NULL;
    return bsearch(path, policy->placeholders, policy->placeholder_count,
                   sizeof *policy->placeholders, compare_path);
}

const struct policy_placeholder *placeholder_of_entry(const struct policy *policy,
                                                      const struct policy_placeholder *sibling,
                                                      const struct git_index_entry *entry)
{
    char path[2 * PATH_MAX];
    size_t start = strlen(sibling->worktree) + 1;
    if (entry->skips_worktree || start + entry->length >= sizeof path)
        return NULL;
    memcpy(path, sibling->worktree, start);
    path[start - 1] = '/';
    memcpy(path + start, entry->path, entry->length + 1);
    const struct policy_placeholder *found = placeholder_find(policy, path);
    return found && !found->is_dir && strcmp(found->git_dir, sibling->git_dir) == 0 ? found : NULL;
}

void placeholder_list(const struct policy *policy, const char *dir, struct buffer *names)
{
    for (size_t i = 0; i < policy->placeholder_count; i++) {
        const char *name = path_below(policy->placeholders[i].path, dir);
        if (name && *name && !strchr(name, '/'))
            buffer_append(names, name, strlen(name) + 1);
    }
}

/* Two indexes that git writes within one tick of the clock still differ in their checksums. */
static uint64_t stamp_of(int index)
{
    struct stat st;
    uint64_t checksum = 0;
    if (fstat(index, &st) < 0 ||
        pread(index, &checksum, sizeof checksum, st.st_size - (off_t)sizeof checksum) < 0)
        return 0;
    const uint64_t facts[] = {st.st_dev,         st.st_ino,          st.st_size,
                              st.st_ctim.tv_sec, st.st_ctim.tv_nsec, checksum};
    return hash_keyed(0, facts, sizeof facts) | 1;
}

struct index_lookup {
    const struct policy *policy;
    const struct policy_placeholder *wanted;
    git_open_fn *open_part;
    void *context;
    struct git_index_stat *found; /* one for each placeholder */
};

static int open_shared(void *context, const char *name)
{
    const struct index_lookup *lookup = context;
    return lookup->open_part(lookup->context, name);
}

static void take_entry(void *context, const struct git_index_entry *entry)
{
    const struct index_lookup *lookup = context;
    const struct policy_placeholder *placeholder =
        placeholder_of_entry(lookup->policy, lookup->wanted, entry);
    if (placeholder)
        lookup->found[placeholder - lookup->policy->placeholders] = entry->stat;
}

static bool cache_get(struct policy_data *data, size_t nth, uint64_t stamp,
                      struct git_index_stat *out)
{
    HOLD(&data->lock);
    bool is_known = data->index_cache && data->index_cache[nth].index_stamp == stamp;
    if (is_known)
        *out = data->index_cache[nth].stat;
    return is_known;
}

static void cache_put(struct policy_data *data, const struct index_lookup *lookup, uint64_t stamp)
{
    const struct policy *policy = &data->public;
    HOLD(&data->lock);
    if (!data->index_cache)
        data->index_cache = calloc(policy->placeholder_count, sizeof *data->index_cache);
    for (size_t i = 0; data->index_cache && i < policy->placeholder_count; i++)
        if (strcmp(policy->placeholders[i].git_dir, lookup->wanted->git_dir) == 0)
            data->index_cache[i] = (struct cached_index_entry){stamp, lookup->found[i]};
}

int placeholder_stat(struct policy *policy, const struct policy_placeholder *placeholder,
                     git_open_fn *open_part, void *context, struct stat *st)
{
    size_t nth = (size_t)(placeholder - policy->placeholders);
    autoclose int index = open_part(context, "index");
    uint64_t stamp = index < 0 ? 0 : stamp_of(index);
    /* Git must not take a passing failure for a deleted file. */
    if (index == -ENOMEM || index == -EMFILE || index == -ENFILE || index == -EIO)
        return index;
    struct git_index_stat seen = {0};
    if (stamp && !cache_get(policy_data(policy), nth, stamp, &seen)) {
        autofree struct git_index_stat *found = calloc(policy->placeholder_count, sizeof *found);
        struct index_lookup lookup = {policy, placeholder, open_part, context, found};
        struct git_index_reader reader = {placeholder->hash_size, open_shared, take_entry, &lookup};
        int result = found ? git_index_read(index, &reader) : -ENOMEM;
        if (result < 0)
            return result == -EINVAL ? -ENOENT : result;
        cache_put(policy_data(policy), &lookup, stamp);
        seen = found[nth];
    }
    *st = (struct stat){
        .st_ino = seen.ino,
        .st_mode = S_ISLNK(seen.mode) ? S_IFLNK | 0777 : S_IFREG | (seen.mode & 0777),
        .st_nlink = 1,
        .st_uid = seen.uid,
        .st_gid = seen.gid,
        .st_size = seen.size,
        .st_blksize = 4096,
        .st_mtim = {seen.mtime, seen.mtime_ns % 1000000000},
        .st_ctim = {seen.ctime, seen.ctime_ns % 1000000000},
    };
    st->st_atim = st->st_mtim;
    return seen.mode ? 0 : -ENOENT;
}
