#include "cli/run/git_notes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/shell.h"
#include "policy/match/need.h"

enum {
    POINTER_SIZE_MAX = 8192,
    LENDERS_MAX = 8,
};

/* A session may have written it, so no symlink is followed, and a pipe is not waited for. */
static char *read_pointer(const char *dir, const char *name)
{
    autoclose int top = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int fd = top < 0 ? -1 : file_open_beneath(top, name, O_RDONLY | O_NONBLOCK, 0, 0);
    autobuffer struct buffer text = {0};
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
        file_read_all(fd, POINTER_SIZE_MAX, &text) < 0)
        return NULL;
    return buffer_steal(&text);
}

static char *resolve(const char *dir, const char *named)
{
    autofree char *joined = *named == '/' ? strdup(named) : path_join(dir, named);
    return joined ? path_normalize(joined) : NULL;
}

static bool has(const char *dir, const char *name)
{
    autofree char *path = path_join(dir, name);
    return path && access(path, F_OK) == 0;
}

/* A relative path works wherever its mount lies; an absolute one, only under the host's path. */
static bool is_shown(const struct plan *plan, const char *path, bool is_relative)
{
    const struct policy *policy = plan->policy;
    bool shown = path_below(path, "/usr");
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        shown |=
            path_below(path, is_relative && mount->source ? mount->source : mount->path) != NULL;
    }
    for (size_t i = 0; i < policy->system.count; i++)
        shown |= path_below(path, policy->system.items[i]) != NULL;
    for (size_t i = 0; i < plan->extra_count; i++)
        shown |= path_below(path, plan->extras[i].path) != NULL;
    return shown;
}

/* `left` bounds the search, as lenders can borrow too, even in a circle. */
static void find_lenders(const struct plan *plan, const char *dir, const char *objects, int *left,
                         struct buffer *flags)
{
    autofree char *name = path_join(objects, "info/alternates"), *from = path_join(dir, objects);
    autofree char *text = name && from ? read_pointer(dir, name) : NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n")) && *left > 0;) {
        autofree char *lender = *line && *line != '#' ? resolve(from, line) : NULL;
        /* A session can write this list, and must not have just any directory recommended. */
        if (!lender || strcmp(path_name(lender), "objects") != 0 || !has(lender, "../HEAD"))
            continue;
        --*left;
        if (!is_shown(plan, lender, *line != '/')) {
            buffer_puts(flags, plan->policy->builtin ? " --read " : " ");
            shell_quote(flags, lender);
        }
        find_lenders(plan, lender, ".", left, flags);
    }
}

static void report_lenders(const struct plan *plan, const char *source)
{
    autobuffer struct buffer flags = {0};
    int left = LENDERS_MAX;
    find_lenders(plan, source, ".git/objects", &left, &flags);
    find_lenders(plan, source, "objects", &left, &flags);
    if (flags.length)
        report("git will miss the objects that %s borrows from another repository; if you set "
               "that up, and the job may read all its history, add%s%s",
               source, flags.data, plan->policy->builtin ? "" : " to `system` in the policy");
}

static void report_git_dir(const struct plan *plan, const char *source)
{
    static const char prefix[] = "gitdir: ";
    autofree char *text = read_pointer(source, ".git");
    if (!text || !text_starts_with(text, prefix))
        return;
    text[strcspn(text, "\r\n")] = '\0';
    const char *named = text + strlen(prefix);
    autofree char *dir = resolve(source, named);
    if (!dir || is_shown(plan, dir, *named != '/') || !has(dir, "HEAD"))
        return;
    autobuffer struct buffer remedy = {0};
    if (!plan->policy->builtin) {
        buffer_puts(&remedy, "mount that repository in the policy, at the host's path");
    } else if (has(dir, "commondir")) {
        buffer_puts(&remedy, "run: git worktree repair");
    } else {
        buffer_puts(&remedy, "run: git config core.worktree ");
        shell_quote(&remedy, source);
    }
    report("git will not find its directory %s, which the sandbox lacks; if that belongs to this "
           "project, %s",
           dir, remedy.data ?: "");
}

void git_notes_report_missing(const struct plan *plan)
{
    struct judge *judge = plan_judge(plan);
    for (size_t i = 0; judge && i < plan->policy->mount_count; i++) {
        const struct policy_mount *mount = &plan->policy->mounts[i];
        /* Any other source may have stalled, and must not hold this session up. */
        if (mount->type == MOUNT_DIR &&
            verdict_allows(judge_path(judge, mount->path, JUDGE_DIR).level, NEED_READ)) {
            report_git_dir(plan, mount->source);
            report_lenders(plan, mount->source);
        }
    }
    judge_free(judge);
}

struct git_use {
    const char *run;
    bool has_failed;
    bool matters;
};

static int take_record(void *context, const json_t *event, struct error *err UNUSED)
{
    struct git_use *use = context;
    const json_t *record = json_object_get(event, "record");
    const char *path = json_get_string(record, "path") ?: "";
    if (strcmp(json_get_string(record, "run") ?: use->run, use->run) != 0 ||
        strcmp(json_get_string(record, "kind") ?: "", "change") != 0)
        return 0;
    use->matters |= text_ends_with(path, "/COMMIT_EDITMSG") || strstr(path, "/refs/heads/") ||
                    strstr(path, "/refs/tags/") || strstr(path, "/reftable/") ||
                    text_ends_with(path, "/HEAD.lock") ||
                    (use->has_failed && text_ends_with(path, "/index.lock"));
    return 0;
}

static bool settings_mattered(struct client *client, const struct plan *plan, int64_t began_ms,
                              bool has_failed)
{
    struct git_use use = {plan->run, has_failed};
    struct error err;
    json_t *request = json_pack("{ss ss sI}", "op", "log.read", "session", plan->session,
                                "since_ms", (json_int_t)began_ms);
    const struct client_options options = {.on_event = take_record, .context = &use};
    autojson json_t *result = client_call_with(client, request, &options, &err);
    return use.matters || !result;
}

static void report_lines(const char *lines)
{
    for (size_t length; *(lines += strspn(lines, "\n")); lines += length) {
        length = strcspn(lines, "\n");
        report("%.*s", (int)length, lines);
    }
}

void git_notes_report(struct client *client, const struct plan *plan, int64_t began_ms,
                      const struct launch_event *ending)
{
    report_lines(ending->git.always);
    if (*ending->git.on_commit && settings_mattered(client, plan, began_ms, ending->exit_code != 0))
        report_lines(ending->git.on_commit);
}
