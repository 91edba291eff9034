#include "daemon/gate/volume.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "draft/layer/layer.h"
#include "ipc/layout.h"

const struct volume_class volume_mount = {.by_policy = true, .is_shared = true};
const struct volume_class volume_draft = {.by_policy = true, .copies_on_write = true};
const struct volume_class volume_extra = {.by_policy = true, .is_shared = true};
const struct volume_class volume_own = {.level = VERDICT_WRITE, .is_unaudited = true};
const struct volume_class volume_save_dir = {.level = VERDICT_WRITE, .is_unaudited = true};
const struct volume_class volume_inbox = {.level = VERDICT_READ};
const struct volume_class volume_outbox = {.level = VERDICT_WRITE};

struct volume *volume_new(const struct volume_class *class, const char *path, const char *run,
                          const char *host_path, bool is_file)
{
    struct volume *volume = path && host_path ? calloc(1, sizeof *volume) : NULL;
    if (!volume)
        return NULL;
    volume->references = 1;
    volume->class = class;
    volume->path = strdup(path);
    volume->run = run ? strdup(run) : NULL;
    volume->host_dir = is_file ? path_parent(host_path) : strdup(host_path);
    volume->leaf = is_file ? strdup(path_name(host_path)) : NULL;
    if (!volume->path || (run && !volume->run) || !volume->host_dir || (is_file && !volume->leaf)) {
        volume_unref(volume);
        return NULL;
    }
    return volume;
}

struct volume *volume_ref(struct volume *volume)
{
    if (volume)
        volume->references++;
    return volume;
}

void volume_unref(struct volume *volume)
{
    if (!volume || --volume->references > 0)
        return;
    volume_close(volume);
    judge_free(volume->judge);
    quota_put(volume->size);
    free(volume->path);
    free(volume->run);
    free(volume->host_dir);
    free(volume->leaf);
    free(volume->draft_dir);
    free(volume);
}

void volume_close(struct volume *volume)
{
    source_free(steal_pointer(&volume->source));
}

void volume_end(struct volume *volume)
{
    if (volume)
        volume_close(volume);
    volume_unref(volume);
}

static int make_stored_dir(const struct volume *volume, const struct identity *user)
{
    autofree char *parent = path_parent(volume->host_dir);
    int result = parent ? file_make_dirs(parent, 0700) : -ENOMEM;
    if (result < 0)
        return result;
    /* Sessions of several users may share a memory mount. The folder above it is private. */
    bool shared = volume->class->is_shared && !volume->disk;
    if (mkdir(volume->host_dir, shared && geteuid() == 0 ? 01777 : 0755) < 0 && errno != EEXIST)
        return -errno;
    bool theirs = user->other && !shared;
    return theirs && lchown(volume->host_dir, user->uid, user->gid) < 0 ? -errno : 0;
}

static int charge_draft(void *context, int64_t bytes)
{
    struct quota *disk = context;
    if (!quota_is_active(disk))
        return 0;
    char reason[128];
    const struct quota_change change = {.growth = bytes};
    quota_lock(disk);
    int result = quota_check(disk, &change, reason, sizeof reason);
    if (result == 0)
        quota_apply(disk, &change);
    quota_unlock(disk);
    return result;
}

int volume_open(struct volume *volume, const struct identity *user, struct error *err)
{
    volume_close(volume);
    int result = volume->is_stored ? make_stored_dir(volume, user) : 0;
    if (result < 0)
        return error_system(err, result, "cannot make the folder of %s", volume->path);
    struct source *host = source_open_directory(volume->host_dir);
    autoclose int root = host ? host->ops->open_host_dir(host, "") : error_value(errno);
    struct stat st;
    if (root < 0 || fstat(root, &st) < 0) {
        result = root < 0 ? root : -errno;
        source_free(host);
        return error_system(err, result, "cannot open the source of mount %s, %s", volume->path,
                            volume->host_dir);
    }
    volume->dev = st.st_dev;
    volume->ino = st.st_ino;
    volume->traits = traits_of(root);
    volume->was_opened = true;
    volume->openings++;
    volume->is_remote = volume->traits.remote;
    const struct draft_options draft = {
        .dir = volume->draft_dir,
        .mount_path = volume->path,
        .host_dir = volume->host_dir,
        .uid = user->uid,
        .charge = charge_draft,
        .context = volume->disk,
        .workspace = volume->workspace,
    };
    volume->source = volume->draft_dir ? draft_open(host, &draft, err) : host;
    volume->may_pin = volume->source && volume->draft_dir && draft_may_pin(volume->source);
    return volume->source ? 0 : -EIO;
}

bool volume_has_new_pin(const struct volume *volume)
{
    return volume->source && volume->draft_dir && draft_has_new_pin(volume->source);
}

bool volume_needs_pin(const struct volume *volume, const char *path)
{
    return volume->source && volume->draft_dir && draft_needs_pin(volume->source, path);
}

int volume_check(const struct volume *volume, struct error *err)
{
    if (!volume->source)
        return 0;
    /* Not syncing sends no request, should a mount of ours now cover the path. */
    struct statx st;
    int flags = AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT;
    if (statx(AT_FDCWD, volume->host_dir, flags, STATX_INO, &st) < 0)
        return volume->is_stored && errno == ENOENT
                   ? 1
                   : error_system(err, errno, "the source of mount %s is gone: %s", volume->path,
                                  volume->host_dir);
    dev_t dev = makedev(st.stx_dev_major, st.stx_dev_minor);
    if (dev == volume->dev)
        return !volume->traits.remote && st.stx_ino != volume->ino;
    return !mountinfo_is_sbxfs(dev);
}

int volume_prepare_memory(const char *workspace, struct error *err)
{
    autofree char *dir = layout_memory(workspace);
    if (!dir)
        return error_set(err, ENOMEM, "out of memory");
    struct stat st;
    if ((mkdir(dir, 0700) < 0 && errno != EEXIST) || lstat(dir, &st) < 0)
        return error_system(err, errno, "cannot make %s for memory mounts", dir);
    if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() || (st.st_mode & 077))
        return error_set(err, EPERM, "%s is not a private directory of this user; remove it", dir);
    return 0;
}

bool volume_memory_in_use(const char *workspace)
{
    autofree char *dir = layout_memory(workspace);
    FTS *walk = dir ? fts_open((char *[]){dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
    if (!walk)
        return true;
    FTSENT *entry;
    while ((entry = fts_read(walk)) && entry->fts_level < 2 && entry->fts_info != FTS_DNR)
        continue;
    bool used = entry != NULL;
    fts_close(walk);
    return used;
}
