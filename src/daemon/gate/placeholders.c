#include "daemon/gate/placeholders.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "base/source.h"
#include "daemon/gate/view_tree.h"
#include "policy/builtin/placeholder.h"

static bool may_hold_any(const struct call *call, const struct judged_path *dir)
{
    const struct volume *volume = dir->volume;
    return call->session->rules->policy->placeholder_count > 0 &&
           judged_path_allows(dir, NEED_READ) &&
           (volume ? volume->class->by_policy : judged_path_placeholder(dir) != NULL);
}

static int find_in(const struct call *call, const struct judged_path *dir, const char *name,
                   const struct policy_placeholder **found)
{
    *found = NULL;
    if (!may_hold_any(call, dir))
        return 0;
    autofree char *dir_path = judged_path_name(dir);
    autofree char *path = dir_path ? path_join(dir_path, name) : NULL;
    if (path)
        *found = placeholder_find(call->session->rules->policy, path);
    return path ? 0 : -ENOMEM;
}

bool placeholders_have(const struct call *call, const struct judged_path *dir, const char *name)
{
    const struct policy_placeholder *found;
    return find_in(call, dir, name, &found) < 0 || found;
}

void placeholders_list(const struct call *call, const struct judged_path *dir, struct buffer *names)
{
    if (!may_hold_any(call, dir))
        return;
    autofree char *path = judged_path_name(dir);
    names->failed |= !path;
    if (path)
        placeholder_list(call->session->rules->policy, path, names);
}

bool placeholders_lie_below(const struct call *call, const struct judged_path *dir)
{
    if (!may_hold_any(call, dir))
        return false;
    const struct policy *policy = call->session->rules->policy;
    autofree char *path = judged_path_name(dir);
    for (size_t i = 0; i < policy->placeholder_count; i++)
        if (!path || path_below(policy->placeholders[i].path, path))
            return true;
    return false;
}

int placeholders_enter(const struct call *call, const struct judged_path *dir, const char *name,
                       struct judged_path *child)
{
    const struct policy_placeholder *found = NULL;
    int result = child->view_path ? 0 : find_in(call, dir, name, &found);
    if (!found)
        return result;
    child->volume = NULL;
    child->view_path = text_format(VIEW_PLACEHOLDERS "%s", found->path);
    return child->view_path ? 0 : -ENOMEM;
}

bool placeholders_judge(const struct call *call, struct judged_path *judged)
{
    const char *path = judged_path_placeholder(judged);
    if (!path)
        return false;
    /* The kernel may still have one that a reload has taken away. */
    const struct policy_placeholder *found = placeholder_find(call->session->rules->policy, path);
    judged->verdict = (struct verdict){
        .level = !found          ? VERDICT_HIDE
                 : found->is_dir ? VERDICT_PASSAGE
                                 : VERDICT_DENY,
        .immovable = true,
    };
    return true;
}

struct git_dir {
    const struct rules *rules;
    const char *path;
};

static bool may_read(const struct rules *rules, const char *path)
{
    return rules->judge && verdict_allows(judge_path(rules->judge, path, 0).level, NEED_READ);
}

/* As the session would: from its draft, and only if it may read the file. */
static int open_in_git_dir(void *context, const char *name)
{
    const struct git_dir *dir = context;
    const struct rules *rules = dir->rules;
    autofree char *path = path_join(dir->path, name);
    if (!path)
        return -ENOMEM;
    const struct policy_mount *mount = policy_find_mount(rules->policy, path);
    struct source *source = mount ? rules->volumes[mount - rules->policy->mounts]->source : NULL;
    if (!source || !may_read(rules, path))
        return -ENOENT;
    struct source_file file;
    autoclose int located =
        source->ops->open(source, path_below(path, mount->path), O_PATH, 0, false, &file);
    if (located < 0 || !S_ISREG(file.st.st_mode))
        return located < 0 ? located : -ENOENT;
    int fd = open(file_fd_path(located).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int placeholders_look(const struct call *call, const struct judged_path *judged, struct stat *st)
{
    const struct rules *rules = call->session->rules;
    const struct policy_placeholder *found =
        placeholder_find(rules->policy, judged_path_placeholder(judged));
    if (!found)
        return -ENOENT;
    if (!found->is_dir)
        return placeholder_stat(rules->policy, found, open_in_git_dir,
                                &(struct git_dir){rules, found->git_dir}, st);
    /* Only a session that may read the index knows of the name already. */
    autofree char *index = path_join(found->git_dir, "index");
    if (!index || !may_read(rules, index))
        return index ? -ENOENT : -ENOMEM;
    view_tree_stat(call->session, judged->view_path, S_IFDIR | 0555, st);
    return 0;
}
