#include "policy/parse/loader.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/stall.h"
#include "base/table.h"
#include "base/text.h"
#include "base/wire.h"
#include "policy/parse/pattern.h"

enum stamp_kind {
    STAMP_TYPE,
    STAMP_CONTENT,
};

enum {
    STAMP_TOO_RECENT = 1, /* a stamp that matches nothing */
    /* A second change this soon after the first may get the same time. */
    CLOCK_TICK_NS = 20000000,
    COARSE_TICK_NS = 2000000000,
};

struct path_info {
    mode_t type;
    const char *target; /* of a symlink */
    UT_hash_handle hh;
};

static uint64_t content_stamp(const char *path)
{
    struct stat st;
    if (stat(path, &st) < 0)
        return 0;
    int64_t changed = st.st_ctim.tv_sec * INT64_C(1000000000) + st.st_ctim.tv_nsec;
    if (llabs(clock_read_ns(CLOCK_REALTIME) - changed) <
        (st.st_ctim.tv_nsec ? CLOCK_TICK_NS : COARSE_TICK_NS))
        return STAMP_TOO_RECENT;
    uint64_t fields[] = {st.st_dev, st.st_ino,         st.st_size,
                         changed,   st.st_mtim.tv_sec, st.st_mtim.tv_nsec};
    return hash_stable(fields, sizeof fields);
}

static uint64_t type_stamp(mode_t type, const char *target)
{
    return *target ? hash_stable(target, strlen(target)) : type;
}

static void put_stamp(struct buffer *stamps, enum stamp_kind kind, const char *path, uint64_t stamp)
{
    wire_put_number(stamps, kind);
    wire_put_text(stamps, path);
    wire_put_number(stamps, stamp);
}

void stamps_make_stale(struct buffer *stamps)
{
    put_stamp(stamps, STAMP_CONTENT, "/", STAMP_TOO_RECENT);
}

bool stamps_are_stale(const struct buffer *stamps, bool skip_stalled)
{
    for (struct wire in = {stamps->data, stamps->length}; in.length;) {
        uint64_t kind = wire_number(&in);
        const char *path = wire_text(&in);
        uint64_t stamp = wire_number(&in);
        mode_t type;
        char target[PATH_MAX];
        if (in.failed || stamp == STAMP_TOO_RECENT)
            return true;
        if (kind == STAMP_TYPE && stall_look(path, &type, target) == -ETIMEDOUT) {
            if (skip_stalled)
                continue;
            return true;
        }
        if (kind == STAMP_CONTENT && skip_stalled && stall_probe(path) == -ETIMEDOUT)
            continue;
        if (stamp != (kind == STAMP_TYPE ? type_stamp(type, target) : content_stamp(path)))
            return true;
    }
    return false;
}

const char *loader_format(struct loader *loader, const char *format, ...)
{
    return arena_take(&loader->arena, text_format_rest(format)) ?: "";
}

const char *loader_join(struct loader *loader, const char *dir, const char *path)
{
    return arena_take(&loader->arena, *path == '/' ? strdup(path) : path_join(dir, path)) ?: "";
}

const char *loader_parent(struct loader *loader, const char *path)
{
    return arena_take(&loader->arena, path_parent(path)) ?: "";
}

int loader_begin(struct loader *loader, const char *given, const char *state_root,
                 struct error *err)
{
    *loader = (struct loader){policy_data_new()};
    if (!loader->data)
        return error_system(err, ENOMEM, "cannot load %s", given);
    bool relative = *given != '/' || (state_root && *state_root && *state_root != '/');
    autofree char *cwd = relative ? getcwd(NULL, 0) : strdup("/");
    if (!cwd)
        return error_system(err, errno, "cannot find the current directory");
    struct policy_data *data = loader->data;
    data->given = arena_text(&data->arena, loader_join(loader, cwd, given));
    data->state_root = arena_text(
        &data->arena, state_root && *state_root ? loader_join(loader, cwd, state_root) : "");
    return data->arena.failed ? error_system(err, ENOMEM, "cannot load %s", given) : 0;
}

void loader_clear(struct loader *loader)
{
    HASH_CLEAR(hh, loader->seen);
    arena_free(&loader->arena);
}

struct policy *loader_end(struct loader *loader, int result, struct error *err)
{
    if (loader->data && (loader->arena.failed || policy_data_failed(loader->data)))
        result = error_system(err, ENOMEM, "cannot load the policy");
    else if (loader->failed_path)
        result =
            loader->failed_error == -ETIMEDOUT
                ? error_set(err, ETIMEDOUT, "cannot load the policy: %s does not answer",
                            loader->failed_path)
                : error_system(err, loader->failed_error, "cannot look at %s", loader->failed_path);
    else if (result == 0 && loader->unreadable_dir)
        result = error_set(err, EACCES,
                           "cannot tell what to protect in %s, which is closed even to you; run "
                           "chmod u+rx on it",
                           loader->unreadable_dir);
    loader_clear(loader);
    struct policy *policy = loader->data ? &loader->data->public : NULL;
    if (result == 0)
        return policy;
    policy_unref(policy);
    return NULL;
}

void loader_refused(struct loader *loader, const char *dir)
{
    struct stat st;
    if (stat(dir, &st) == 0 && st.st_uid == geteuid() && (st.st_mode & 0500) != 0500)
        loader->unreadable_dir = arena_text(&loader->arena, dir);
}

static const struct path_info nothing = {.target = ""};

static const struct path_info *stat_host(struct loader *loader, const char *path)
{
    struct path_info *info;
    HASH_FIND_STR(loader->seen, path, info);
    if (info)
        return info;
    char target[PATH_MAX];
    const char *key = arena_text(&loader->arena, path);
    if (!key || !(info = arena_array(&loader->arena, 1, sizeof *info)))
        return &nothing;
    int result = stall_look(path, &info->type, target);
    put_stamp(&loader->data->stamps, STAMP_TYPE, path, type_stamp(info->type, target));
    if (!loader->failed_path && (result == -ETIMEDOUT || result == -EAGAIN || result == -ENOMEM)) {
        loader->failed_path = key;
        loader->failed_error = result;
    }
    if (result == -EACCES)
        loader_refused(loader, loader_parent(loader, path));
    if (!(info->target = arena_text(&loader->arena, target)))
        return &nothing;
    HASH_ADD_KEYPTR(hh, loader->seen, key, strlen(key), info);
    return info;
}

static const struct path_info *stat_visible(struct loader *loader, const char *path)
{
    if (loader->hides && loader->hides(loader, path, false))
        return &nothing;
    const struct path_info *info = stat_host(loader, path);
    bool is_hidden = info->type == S_IFDIR && loader->hides && loader->hides(loader, path, true);
    return is_hidden ? &nothing : info;
}

mode_t loader_type(struct loader *loader, const char *path)
{
    return stat_visible(loader, path)->type;
}

void loader_watch(struct loader *loader, const char *path)
{
    put_stamp(&loader->data->stamps, STAMP_CONTENT, path, content_stamp(path));
}

static int open_regular(int located)
{
    struct stat st;
    if (located < 0 || fstat(located, &st) < 0)
        return located < 0 ? located : -errno;
    if (!S_ISREG(st.st_mode))
        return S_ISDIR(st.st_mode) ? -EISDIR : -ESPIPE;
    int fd = open(file_fd_path(located).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

int loader_open_real(struct loader *loader, const char *real_path)
{
    if (*real_path != '/' || (loader->hides && loader->hides(loader, real_path, false)))
        return -ENOENT;
    loader_watch(loader, real_path);
    autoclose int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int located = file_open_beneath(root, real_path + 1, O_PATH, 0, 0);
    return open_regular(located);
}

int loader_open(struct loader *loader, const char *path)
{
    if (loader->hides)
        return loader_open_real(loader, loader_real_path(loader, path));
    loader_watch(loader, path);
    autoclose int located = open(path, O_PATH | O_CLOEXEC);
    return open_regular(located < 0 ? -errno : located);
}

int loader_read(struct loader *loader, const char *path, size_t limit, struct buffer *out)
{
    autoclose int fd = loader_open(loader, path);
    return fd < 0 ? fd : file_read_all(fd, limit, out);
}

const char *loader_host_path(struct loader *loader, const char *path)
{
    const struct policy_mount *mount = policy_find_mount(&loader->data->public, path);
    if (!mount || mount->type != MOUNT_DIR)
        return NULL;
    return loader_join(loader, mount->source, path_below(path, mount->path));
}

void loader_resolve(struct loader *loader, const char *path, bool in_workspace,
                    struct resolution *resolved)
{
    autobuffer struct buffer reached = {0};
    resolved->link_count = 0;
    resolved->type = S_IFDIR;
    buffer_puts(&reached, "");
    for (size_t length; !reached.failed && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        size_t parent = reached.length;
        if (length <= 2 && strspn(path, ".") == length) {
            if (length == 2 && reached.data && parent)
                buffer_truncate(&reached, (size_t)(strrchr(reached.data, '/') - reached.data));
            resolved->type = S_IFDIR;
            continue;
        }
        buffer_puts(&reached, "/");
        buffer_append(&reached, path, length);
        const char *host = in_workspace ? loader_host_path(loader, reached.data) : reached.data;
        if (!host || resolved->type != S_IFDIR) {
            resolved->type = host ? 0 : S_IFDIR;
            continue;
        }
        const struct path_info *info = stat_visible(loader, host);
        resolved->type = info->type;
        if (info->type != S_IFLNK || resolved->link_count == ARRAY_SIZE(resolved->links))
            continue;
        resolved->links[resolved->link_count++] = loader_join(loader, "/", host);
        resolved->type = S_IFDIR;
        buffer_truncate(&reached, *info->target == '/' ? 0 : parent);
        path = loader_format(loader, "%s%s", info->target, path + length);
        length = 0;
    }
    loader->arena.failed |= reached.failed;
    resolved->end = loader_join(loader, "/", reached.failed ? "" : reached.data);
}

const char *loader_real_path(struct loader *loader, const char *path)
{
    struct resolution resolved;
    loader_resolve(loader, path, false, &resolved);
    return resolved.end;
}

static void add_protection(struct loader *loader, const char *path, enum verdict_level level,
                           const char *what)
{
    if (strlen(path) >= PATH_MAX)
        return; /* nothing on the host can be opened by that name */
    struct protection protection = {arena_text(&loader->data->arena, path), level, what};
    if (protection.path)
        buffer_append(&loader->data->protections, &protection, sizeof protection);
}

void loader_protect_links(struct loader *loader, const struct resolution *resolved,
                          const char *what)
{
    for (size_t i = 0; i < resolved->link_count; i++)
        add_protection(loader, resolved->links[i], VERDICT_WRITE, what);
}

const char *loader_protect(struct loader *loader, const char *path, enum verdict_level level,
                           const char *what)
{
    struct resolution resolved;
    loader_resolve(loader, path, false, &resolved);
    loader_protect_links(loader, &resolved, what);
    add_protection(loader, resolved.end, level, what);
    return resolved.end;
}

void loader_add_rule(struct loader *loader, struct policy_rule rule, bool negated, const char *path,
                     const char *rest)
{
    struct buffer pattern = {0};
    buffer_puts(&pattern, negated ? "!" : "");
    pattern_quote(&pattern, path);
    buffer_puts(&pattern, rest);
    rule.pattern = arena_take(&loader->data->arena, buffer_steal(&pattern));
    /* What a link or an index names may be no path at all, and then needs no rule. */
    if (rule.pattern && !pattern_problem(rule.pattern))
        buffer_append(&loader->data->rules, &rule, sizeof rule);
}

void loader_add_host_rule(struct loader *loader, struct policy_rule rule, bool negated,
                          const char *host_path, const char *rest)
{
    const struct policy *policy = &loader->data->public;
    bool has_own_path = false;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        const char *below = mount->type == MOUNT_DIR ? path_below(host_path, mount->source) : NULL;
        if (!below)
            continue;
        const char *shown = loader_join(loader, mount->path, below);
        has_own_path |= strcmp(shown, host_path) == 0;
        loader_add_rule(loader, rule, negated, shown, rest);
    }
    /* That is where --read and --write show it. */
    if (policy->builtin && !has_own_path)
        loader_add_rule(loader, rule, negated, host_path, rest);
}
