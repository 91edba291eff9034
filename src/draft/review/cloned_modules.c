/* Submodules that a session has cloned in its draft, and that the host has not. */
#include "base/path.h"
#include "base/text.h"
#include "draft/review/repository.h"

enum {
    POINTER_SIZE_MAX = 8192
};

/* Whether this new .git file leads to a submodule's directory in the host's repository. */
static bool points_to_module(const struct change *file)
{
    autobuffer struct buffer text = {0};
    if (!file->repository || !file->repository->common || side_exists(&file->host) ||
        !S_ISREG(file->draft.mode) || file->draft.size > POINTER_SIZE_MAX ||
        side_read(&file->draft, &text) < 0 || !text_starts_with(text.data, "gitdir: ../"))
        return false;
    autofree char *joined = text_format("%s/%s/%s", file->overlay->manifest.host_dir,
                                        file->parent->path, text.data + strlen("gitdir: "));
    autofree char *target = joined ? path_normalize(joined) : NULL;
    const char *rest = target ? path_below(target, file->repository->common) : NULL;
    return rest && strstr(rest - 1, "/modules/");
}

/* Without its .git, such a directory would keep the host's git from cloning the submodule. */
void cloned_modules_mark(struct overlay *overlay)
{
    EACH_CHANGE (file, overlay) {
        struct change *dir = file->parent;
        if (!dir || !dir->parent || dir->is_cloned || strcmp(path_name(file->path), ".git") != 0 ||
            !points_to_module(file))
            continue;
        for (struct change *each = dir; each && path_below(each->path, dir->path);
             each = each->hh.next) {
            if (each->fate == FATE_GIT ||
                (each != dir && (!change_is_new(each) || change_is_moved(each))))
                continue;
            each->ignored = each->is_cloned = true;
            each->fate = FATE_IGNORED;
        }
    }
}
