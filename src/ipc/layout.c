#include "ipc/layout.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"

static uint64_t key_of(const char *path)
{
    return hash_stable(path, strlen(path));
}

static char *keyed(const char *dir, const char *mount_path)
{
    return dir ? text_format("%s/%016" PRIx64, dir, key_of(mount_path)) : NULL;
}

char *layout_session(const char *workspace, uint64_t session, const char *part)
{
    autofree char *dir = text_format("%s/sessions/%" PRIu64, workspace, session);
    return dir ? path_join(dir, part) : NULL;
}

char *layout_private(const char *workspace, uint64_t session, const char *mount_path)
{
    autofree char *dir = layout_session(workspace, session, "private");
    return keyed(dir, mount_path);
}

char *layout_draft(const char *workspace, uint64_t session, const char *mount_path)
{
    autofree char *dir = layout_session(workspace, session, "draft");
    return keyed(dir, mount_path);
}

char *layout_memory(const char *workspace)
{
    return text_format("/dev/shm/sbxfs-%u-%016" PRIx64, (unsigned)geteuid(), key_of(workspace));
}

char *layout_memory_mount(const char *workspace, const char *mount_path)
{
    autofree char *dir = layout_memory(workspace);
    return keyed(dir, mount_path);
}
