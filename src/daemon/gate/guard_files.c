/* Finding, reading and replacing the files that a guard's check is about. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/gate/guard_internal.h"

char *guard_host_path(const struct judged_path *judged)
{
    return path_join(judged->volume->host_dir, judged->path);
}

static bool locate_in(const struct session *session, struct volume *volume, const char *host_path,
                      struct judged_path *judged)
{
    struct judge *judge = session_judge_for(session, volume);
    if (!judge || !volume_is_open(volume) || volume->leaf || !volume->class->by_policy)
        return false;
    const char *rest = path_below(host_path, volume->host_dir);
    autofree char *name = rest ? path_join(volume->path, rest) : NULL;
    if (!name)
        return false;
    /* Under a nested mount, the name leads to other files. */
    const struct policy_mount *mount = policy_find_mount(session->rules->policy, name);
    if (volume->class != &volume_extra && (!mount || strcmp(mount->path, volume->path) != 0))
        return false;
    if (!(judged->path = strdup(rest)))
        return false;
    judged->volume = volume;
    judged->in_folding_dir = volume->traits.folds || volume->traits.may_fold;
    judged->verdict = judge_path(judge, name, judged_path_flags(judged));
    return true;
}

struct judged_path guard_locate(const struct session *session, struct volume *near,
                                const char *host_path, bool is_dir)
{
    struct judged_path judged = {.is_dir = is_dir};
    bool is_found = !host_path || (near && locate_in(session, near, host_path, &judged));
    for (size_t i = 0; !is_found && i < session->rules->policy->mount_count; i++)
        is_found = locate_in(session, session->rules->volumes[i], host_path, &judged);
    return judged;
}

int guard_read(struct source *source, const char *path, struct buffer *text, struct stat *st)
{
    autoclose int fd = source_open(source, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, st);
    if (fd < 0)
        return fd;
    return S_ISREG(st->st_mode) ? file_read_all(fd, GITCONFIG_SIZE_MAX, text) : -EINVAL;
}

int stored_config_read(struct source *source, const char *path, struct stored_config *stored,
                       struct error *err)
{
    int result = guard_read(source, path, &stored->text, &stored->st);
    if (result < 0 && result != -ENOENT)
        return error_system(err, result, "it cannot be read");
    return gitconfig_parse(&stored->text, &stored->config, err);
}

void stored_config_free(struct stored_config *stored)
{
    gitconfig_free(&stored->config);
    buffer_free(&stored->text);
}

/* Every policy hides these names. */
static char *hidden_name_beside(const char *path)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return NULL;
    return text_format("%.*s.sbxfs-apply-%016" PRIx64, (int)(path_name(path) - path), path, number);
}

static int fill(int fd, const struct stat *made, const struct buffer *text,
                const struct stat *model)
{
    /* Only root can keep another user's ownership. Git does not try to. */
    if ((made->st_uid != model->st_uid || made->st_gid != model->st_gid) &&
        fchown(fd, model->st_uid, model->st_gid) < 0 && errno != EPERM && errno != EINVAL)
        return -errno;
    int result = file_write_all(fd, text->data, text->length);
    /* A network file system reports a failed write when a descriptor is closed. */
    return result ?: close(dup(fd)) < 0 ? -errno : 0;
}

int guard_replace(const struct call *call, const struct judged_path *judged,
                  const struct buffer *text, const struct stat *model)
{
    struct source *source = NULL;
    int result = gate_source(call, judged, NEED_WRITE, "rename", &source);
    if (result < 0 || !source)
        return error_value(result);
    autofree char *hidden = hidden_name_beside(judged->path);
    if (!hidden || text->failed)
        return -ENOMEM;
    autocharge struct charge charge = charge_begin(judged->volume);
    struct source_file file;
    autoclose int fd = source->ops->open(source, hidden, O_WRONLY | O_CREAT | O_EXCL,
                                         model->st_mode & 0777, true, &file);
    if (fd < 0)
        return fd;
    struct stat old, made;
    const struct quota_change refund = gate_refund(&charge, source, judged->path, &old);
    result = fstat(fd, &made) < 0 ? -errno : fill(fd, &file.st, text, model);
    if (result < 0 || (result = source->ops->rename(source, hidden, judged->path, 0)) < 0) {
        source->ops->remove(source, hidden, false);
        return result;
    }
    /* It needs no room of its own, as the session's file of the same size goes away. */
    charge_apply(&charge, &(struct quota_change){.names = 1});
    charge_apply(&charge, &(struct quota_change){&made, (off_t)text->length});
    charge_apply(&charge, &refund);
    return 0;
}
