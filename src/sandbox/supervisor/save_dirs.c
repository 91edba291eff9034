#include "sandbox/supervisor/save_dirs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/path.h"
#include "ipc/daemon_client.h"

char *save_dirs_serve(struct sandbox *box, const char *path, const char *storage, struct error *err)
{
    const struct launch_spec *spec = &box->spec;
    struct daemon_client *daemon = daemon_connect(spec->workspace, err);
    int number =
        daemon ? daemon_put_save_dir(daemon, spec->session_id, spec->run, path, storage, err) : -1;
    daemon_disconnect(daemon);
    if (number < 0)
        return NULL;
    box->has_save_dirs = true;
    char *part = text_format("runs/%s/save/%d", spec->run, number);
    if (!part)
        error_fill_system(err, ENOMEM, "cannot prepare the sandbox");
    return part;
}

char *save_dirs_make_storage(const struct sandbox *box, const char *path, struct error *err)
{
    autofree char *outer = path_parent(box->spec.tmp);
    autofree char *storage =
        outer ? text_format("%s/save-%016" PRIx64, outer, hash_stable(path, strlen(path))) : NULL;
    if (storage && (mkdir(storage, 0700) == 0 || errno == EEXIST))
        return steal_pointer(&storage);
    error_fill_system(err, errno, "cannot make room for %s in the sandbox", path);
    return NULL;
}

void save_dirs_finish(const struct sandbox *box)
{
    struct error err;
    struct daemon_client *daemon =
        box->has_save_dirs ? daemon_connect(box->spec.workspace, &err) : NULL;
    /* A daemon that has ended takes no record, and the run reports that by itself. */
    if (daemon)
        daemon_record_absent(daemon, box->spec.session_id, box->spec.run, &err);
    daemon_disconnect(daemon);
}
