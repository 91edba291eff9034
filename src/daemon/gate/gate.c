/* From a verdict to a source. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/param.h>

#include "daemon/gate/internal.h"

int gate_check(const struct call *call, const struct judged_path *judged, enum need need,
               const char *action)
{
    if (!judged_path_allows(judged, need)) {
        if (action)
            gate_record_verdict(call, judged, need, action);
        return judged->is_open || judged_path_allows(judged, NEED_STAT) ? -EACCES : -ENOENT;
    }
    /* Such a connection's locks would not hold against the others who use the source. */
    if (need == NEED_WRITE && judged->volume && call->connection->is_cached &&
        !volume_copies_on_write(judged->volume) && !judged->volume->is_private)
        return gate_refuse_with_hint(
            call, judged, EACCES, action,
            "not allowed: the mount was read-only when the command started",
            "start the command again");
    /* A draft is frozen only while none of its files is open for writing. */
    if (need == NEED_WRITE && !judged->is_open && volume_copies_on_write(judged->volume) &&
        call->session->frozen)
        return gate_refuse_with_hint(call, judged, EBUSY, action,
                                     "the draft is being applied or discarded",
                                     "try again when that has ended");
    return 0;
}

int gate_admit(const struct call *call, const struct judged_path *judged, enum need need,
               const char *action)
{
    if (need < NEED_STAT || need > call->most)
        return gate_refuse(call, judged, EPERM, action,
                           "not allowed: this operation has not declared that need");
    return gate_check(call, judged, need, action);
}

int gate_source(const struct call *call, const struct judged_path *judged, enum need need,
                const char *action, struct source **source)
{
    ASSERT_LOCKED(LOCK_SESSION);
    int result = gate_admit(call, judged, need, action);
    if (result < 0)
        return result;
    if (!judged->volume)
        return gate_refuse(call, judged, EACCES, action, "not allowed: no mount is there");
    *source = judged->volume->source;
    return *source ? 0 : -ESTALE;
}

/* What open(2)'s flags ask for. O_PATH gives neither content nor the right to write. */
static enum need need_of_flags(int flags)
{
    if (flags & O_PATH)
        return NEED_STAT;
    return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) ? NEED_WRITE
                                                                            : NEED_READ;
}

int gate_open(const struct call *call, const struct judged_path *judged, enum need need,
              const char *action, int flags, mode_t mode, struct source_file *file)
{
    need = MAX(need, need_of_flags(flags));
    struct source *source = NULL;
    int result = gate_source(call, judged, need, action, &source);
    if (result < 0 || !source)
        return error_value(result);
    /* A draft charges for its copies under a lock of its own, which must come second. */
    bool may_copy = need == NEED_WRITE && volume_copies_on_write(judged->volume);
    autocharge struct charge charge = charge_begin(may_copy ? judged->volume : NULL);
    int fd = source->ops->open(source, judged->path, flags, mode, need == NEED_WRITE, file);
    return may_copy ? gate_explain_copy(call, judged, fd, action) : fd;
}

int gate_open_dir(const struct call *call, const struct judged_path *dir, struct source_dir **open)
{
    struct source *source = NULL;
    int result = dir->volume ? gate_source(call, dir, NEED_READ, NULL, &source) : 0;
    return source ? source->ops->dir_open(source, dir->path, open) : result;
}

void gate_close_dir(struct source_dir *open)
{
    if (open)
        open->ops->dir_close(open);
}

struct entry_visit {
    const struct call *call;
    const struct judged_path *dir;
    struct source_dir *open;
    int (*each)(void *context, const struct gate_entry *entry);
    void *context;
};

static int pass_entry(void *context, const char *name, unsigned char type, ino_t ino)
{
    const struct entry_visit *visit = context;
    autojudged struct judged_path child = {0};
    struct stat st;
    int result = gate_child(visit->call, visit->dir, name, &child);
    if (result == 0 && type == DT_UNKNOWN && gate_stat(visit->call, &child, visit->open, &st) == 0)
        type = IFTODT(st.st_mode);
    result = result ?: gate_judge(visit->call, visit->dir, name, type == DT_DIR, &child);
    /* A name that cannot be judged now is judged, or fails, before it is put into a reply. */
    bool is_hidden = result == 0 && !judged_path_allows(&child, NEED_STAT);
    const struct gate_entry entry = {is_hidden ? NULL : name, type, ino, visit->open->position,
                                     visit->open->next_position};
    return visit->each(visit->context, &entry);
}

int gate_list(const struct call *call, const struct judged_path *dir, struct source_dir *open,
              int (*each)(void *, const struct gate_entry *), void *context)
{
    struct entry_visit visit = {call, dir, open, each, context};
    return open ? open->ops->dir_list(open, pass_entry, &visit) : 0;
}

int gate_find(const struct call *call, const struct judged_path *dir, struct source_dir *open,
              const char *name, const char *action, struct judged_path *child, struct stat *st)
{
    int result = gate_child(call, dir, name, child);
    if (result < 0)
        return result;
    /* In a directory that cannot be entered, every name is refused alike, without a look. */
    if (!judged_path_allows(dir, NEED_READ) && !child->is_control) {
        result = gate_judge(call, dir, name, false, child);
        child->verdict.level = dir->verdict.level;
        return result < 0 ? result : error_value(gate_check(call, child, NEED_READ, action));
    }
    if ((result = gate_stat(call, child, open, st)) < 0)
        return result == -ENOTDIR || result == -ELOOP ? -ESTALE : result;
    return gate_judge(call, dir, name, S_ISDIR(st->st_mode), child)
               ?: gate_check(call, child, NEED_STAT, action);
}
