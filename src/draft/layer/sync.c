/*
 * What a draft puts on the disk of its own accord. Syncing each record would make removing a tree
 * slow, so records wait until the session syncs anything in the draft.
 */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "draft/layer/internal.h"

/* An empty `name` is `dir` itself. */
static int sync_name(int dir, const char *name, int (*sync)(int))
{
    autoclose int fd = file_open_beneath(dir, name, O_RDONLY, 0, 0);
    return fd < 0 ? (fd == -ENOENT ? 0 : fd) : sync(fd) < 0 ? -errno : 0;
}

int sync_manifest(struct layer *layer)
{
    return sync_name(layer->folders.top, FORMAT_MANIFEST, fsync)
               ?: sync_name(layer->folders.base, origin_name(origin_key("")).text, fsync);
}

int sync_write_origin(struct layer *layer, const struct origin *origin, const void *content)
{
    int result = origin_write(layer->folders.base, origin, content);
    change_log_add(layer, CHANGE_ONE, FORMAT_BASE, origin_name(origin_key(origin->path)).text);
    HOLD(&layer->tables);
    layer->unsynced[layer->written++ % UNSYNCED_SLOTS] = origin_key(origin->path);
    return result;
}

static int sync_origins(struct layer *layer)
{
    uint64_t keys[UNSYNCED_SLOTS];
    pthread_mutex_lock(&layer->tables);
    uint64_t first = layer->synced, end = layer->written;
    memcpy(keys, layer->unsynced, sizeof keys);
    pthread_mutex_unlock(&layer->tables);
    if (first == end)
        return 0;
    AS_SELF(layer);
    int base = layer->folders.base, result = 0;
    bool is_listed = end - first <= UNSYNCED_SLOTS;
    for (uint64_t i = first; is_listed && result == 0 && i < end; i++)
        result = sync_name(base, origin_name(keys[i % UNSYNCED_SLOTS]).text, fsync);
    result = result ?: sync_name(base, "", is_listed ? fsync : syncfs);
    HOLD(&layer->tables);
    if (result == 0 && end > layer->synced)
        layer->synced = end;
    return result;
}

static int sync_snapshot(struct layer *layer)
{
    AS_SELF(layer);
    return layer->host->ops->sync ? layer->host->ops->sync(layer->host) : 0;
}

int sync_records(struct source *draft)
{
    return sync_origins((struct layer *)draft) ?: sync_snapshot((struct layer *)draft);
}
