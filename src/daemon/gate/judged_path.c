#include "daemon/gate/judged_path.h"

#include <string.h>

#include "base/path.h"
#include "daemon/gate/view_tree.h"

void judged_path_free(struct judged_path *judged)
{
    free(judged->path);
    free(judged->view_path);
    free(judged->origin);
    *judged = (struct judged_path){0};
}

const char *judged_path_placeholder(const struct judged_path *judged)
{
    const char *rest = judged->view_path ? path_below(judged->view_path, VIEW_PLACEHOLDERS) : NULL;
    return rest && *rest ? rest - 1 : NULL;
}

char *judged_path_name(const struct judged_path *judged)
{
    if (judged->volume)
        return path_join(judged->volume->path, judged->is_top ? "" : judged->path);
    if (judged_path_placeholder(judged))
        return strdup(judged_path_placeholder(judged));
    const char *view_path = judged->view_path ? judged->view_path : judged->path;
    char run[NAME_LIMIT + 1];
    const char *in_workspace = view_path_in_workspace(view_path);
    const char *in_control = view_path_in_control(view_path, run);
    return in_control ? path_join("/.sbx", in_control)
                      : strdup(in_workspace ? in_workspace : view_path);
}
