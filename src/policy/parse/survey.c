#include "policy/parse/survey.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/stall.h"
#include "base/table.h"
#include "base/wire.h"
#include "policy/parse/pattern.h"

enum stamp_kind {
    STAMP_TYPE,
    STAMP_CONTENT,
};

enum {
    UNSETTLED = 1, /* a stamp that matches nothing */
    /* A second change this soon after the first may get the same time. */
    CLOCK_TICK_NS = 20000000,
    COARSE_TICK_NS = 2000000000,
};

struct sighting {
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
        return UNSETTLED;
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

void survey_make_stale(struct buffer *stamps)
{
    put_stamp(stamps, STAMP_CONTENT, "/", UNSETTLED);
}

bool survey_is_stale(const struct buffer *stamps, bool skip_stalled)
{
    for (struct wire in = {stamps->data, stamps->length}; in.length;) {
        uint64_t kind = wire_number(&in);
        const char *path = wire_text(&in);
        uint64_t stamp = wire_number(&in);
        mode_t type;
        char target[PATH_MAX];
        if (in.failed || stamp == UNSETTLED)
            return true;
        if (kind == STAMP_TYPE && stall_look(path, &type, target) == -ETIMEDOUT) {
            if (skip_stalled)
                continue;
            return true;
        }
        if (stamp != (kind == STAMP_TYPE ? type_stamp(type, target) : content_stamp(path)))
            return true;
    }
    return false;
}

const char *survey_format(struct survey *survey, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    const char *kept = arena_take(&survey->arena, length < 0 ? NULL : text);
    return kept ? kept : "";
}

const char *survey_join(struct survey *survey, const char *dir, const char *path)
{
    const char *kept =
        arena_take(&survey->arena, *path == '/' ? strdup(path) : path_join(dir, path));
    return kept ? kept : "";
}

const char *survey_parent(struct survey *survey, const char *path)
{
    const char *parent = arena_take(&survey->arena, path_parent(path));
    return parent ? parent : "";
}

int survey_begin(struct survey *survey, const char *given, const char *state_root,
                 struct error *err)
{
    *survey = (struct survey){policy_data_new()};
    if (!survey->data)
        return error_system(err, ENOMEM, "cannot load %s", given);
    bool relative = *given != '/' || (state_root && *state_root && *state_root != '/');
    autofree char *cwd = relative ? getcwd(NULL, 0) : strdup("/");
    if (!cwd)
        return error_system(err, errno, "cannot find the current directory");
    struct policy_data *data = survey->data;
    data->given = arena_text(&data->arena, survey_join(survey, cwd, given));
    data->state_root = arena_text(
        &data->arena, state_root && *state_root ? survey_join(survey, cwd, state_root) : "");
    return data->arena.failed ? error_system(err, ENOMEM, "cannot load %s", given) : 0;
}

void survey_forget(struct survey *survey)
{
    HASH_CLEAR(hh, survey->seen);
    arena_free(&survey->arena);
}

struct policy *survey_end(struct survey *survey, int result, struct error *err)
{
    if (survey->data && (survey->arena.failed || policy_data_failed(survey->data)))
        result = error_system(err, ENOMEM, "cannot load the policy");
    else if (survey->unseen)
        result = survey->unseen_error == -ETIMEDOUT
                     ? error_set(err, ETIMEDOUT, "cannot load the policy: %s does not answer",
                                 survey->unseen)
                     : error_system(err, survey->unseen_error, "cannot look at %s", survey->unseen);
    else if (result == 0 && survey->closed)
        result = error_set(err, EACCES,
                           "cannot tell what to protect in %s, which is closed even to you; run "
                           "chmod u+rx on it",
                           survey->closed);
    survey_forget(survey);
    struct policy *policy = survey->data ? &survey->data->public : NULL;
    if (result == 0)
        return policy;
    policy_unref(policy);
    return NULL;
}

void survey_refused(struct survey *survey, const char *dir)
{
    struct stat st;
    if (stat(dir, &st) == 0 && st.st_uid == geteuid() && (st.st_mode & 0500) != 0500)
        survey->closed = arena_text(&survey->arena, dir);
}

static const struct sighting nothing = {.target = ""};

static const struct sighting *look_at_host(struct survey *survey, const char *path)
{
    struct sighting *sighting;
    HASH_FIND_STR(survey->seen, path, sighting);
    if (sighting)
        return sighting;
    char target[PATH_MAX];
    const char *key = arena_text(&survey->arena, path);
    if (!key || !(sighting = arena_array(&survey->arena, 1, sizeof *sighting)))
        return &nothing;
    int result = stall_look(path, &sighting->type, target);
    put_stamp(&survey->data->stamps, STAMP_TYPE, path, type_stamp(sighting->type, target));
    if (!survey->unseen && (result == -ETIMEDOUT || result == -EAGAIN || result == -ENOMEM)) {
        survey->unseen = key;
        survey->unseen_error = result;
    }
    if (result == -EACCES)
        survey_refused(survey, survey_parent(survey, path));
    if (!(sighting->target = arena_text(&survey->arena, target)))
        return &nothing;
    HASH_ADD_KEYPTR(hh, survey->seen, key, strlen(key), sighting);
    return sighting;
}

static const struct sighting *look(struct survey *survey, const char *path)
{
    if (survey->hides && survey->hides(survey, path, false))
        return &nothing;
    const struct sighting *sighting = look_at_host(survey, path);
    bool is_hidden =
        sighting->type == S_IFDIR && survey->hides && survey->hides(survey, path, true);
    return is_hidden ? &nothing : sighting;
}

mode_t survey_type(struct survey *survey, const char *path)
{
    return look(survey, path)->type;
}

void survey_watch(struct survey *survey, const char *path)
{
    put_stamp(&survey->data->stamps, STAMP_CONTENT, path, content_stamp(path));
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

int survey_open_real(struct survey *survey, const char *real_path)
{
    if (*real_path != '/' || (survey->hides && survey->hides(survey, real_path, false)))
        return -ENOENT;
    survey_watch(survey, real_path);
    autoclose int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int located = file_open_beneath(root, real_path + 1, O_PATH, 0, 0);
    return open_regular(located);
}

int survey_open(struct survey *survey, const char *path)
{
    if (survey->hides)
        return survey_open_real(survey, survey_real_path(survey, path));
    survey_watch(survey, path);
    autoclose int located = open(path, O_PATH | O_CLOEXEC);
    return open_regular(located < 0 ? -errno : located);
}

int survey_read(struct survey *survey, const char *path, size_t limit, struct buffer *out)
{
    autoclose int fd = survey_open(survey, path);
    return fd < 0 ? fd : file_read_all(fd, limit, out);
}

const char *survey_host_path(struct survey *survey, const char *path)
{
    const struct policy_mount *mount = policy_find_mount(&survey->data->public, path);
    if (!mount || mount->type != MOUNT_DIR)
        return NULL;
    return survey_join(survey, mount->source, path_below(path, mount->path));
}

void survey_resolve(struct survey *survey, const char *path, bool in_workspace, struct route *route)
{
    autobuffer struct buffer reached = {0};
    route->link_count = 0;
    route->type = S_IFDIR;
    buffer_puts(&reached, "");
    for (size_t length; !reached.failed && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        size_t parent = reached.length;
        if (length <= 2 && strspn(path, ".") == length) {
            if (length == 2 && reached.data && parent)
                buffer_truncate(&reached, (size_t)(strrchr(reached.data, '/') - reached.data));
            route->type = S_IFDIR;
            continue;
        }
        buffer_puts(&reached, "/");
        buffer_append(&reached, path, length);
        const char *host = in_workspace ? survey_host_path(survey, reached.data) : reached.data;
        if (!host || route->type != S_IFDIR) {
            route->type = host ? 0 : S_IFDIR;
            continue;
        }
        const struct sighting *sighting = look(survey, host);
        route->type = sighting->type;
        if (sighting->type != S_IFLNK || route->link_count == ARRAY_SIZE(route->links))
            continue;
        route->links[route->link_count++] = survey_join(survey, "/", host);
        route->type = S_IFDIR;
        buffer_truncate(&reached, *sighting->target == '/' ? 0 : parent);
        path = survey_format(survey, "%s%s", sighting->target, path + length);
        length = 0;
    }
    survey->arena.failed |= reached.failed;
    route->end = survey_join(survey, "/", reached.failed ? "" : reached.data);
}

const char *survey_real_path(struct survey *survey, const char *path)
{
    struct route route;
    survey_resolve(survey, path, false, &route);
    return route.end;
}

static void add_guard(struct survey *survey, const char *path, enum verdict_level level,
                      const char *what)
{
    if (strlen(path) >= PATH_MAX)
        return; /* nothing on the host can be opened by that name */
    struct guard guard = {arena_text(&survey->data->arena, path), level, what};
    if (guard.path)
        buffer_append(&survey->data->guards, &guard, sizeof guard);
}

void survey_pin_links(struct survey *survey, const struct route *route, const char *what)
{
    for (size_t i = 0; i < route->link_count; i++)
        add_guard(survey, route->links[i], VERDICT_WRITE, what);
}

const char *survey_guard(struct survey *survey, const char *path, enum verdict_level level,
                         const char *what)
{
    struct route route;
    survey_resolve(survey, path, false, &route);
    survey_pin_links(survey, &route, what);
    add_guard(survey, route.end, level, what);
    return route.end;
}

void survey_add_rule(struct survey *survey, struct rule rule, bool negated, const char *path,
                     const char *rest)
{
    struct buffer pattern = {0};
    buffer_puts(&pattern, negated ? "!" : "");
    pattern_quote(&pattern, path);
    buffer_puts(&pattern, rest);
    rule.pattern = arena_take(&survey->data->arena, buffer_steal(&pattern));
    /* What a link or an index names may be no path at all, and then needs no rule. */
    if (rule.pattern && !pattern_problem(rule.pattern))
        buffer_append(&survey->data->rules, &rule, sizeof rule);
}
