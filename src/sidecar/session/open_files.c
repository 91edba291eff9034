/*
 * draft.find_open, for the commands that freeze a draft. The daemon does not learn which files
 * are open in a cached view, so /proc is searched for them.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "ipc/holders.h"
#include "ipc/mounts.h"
#include "sidecar/session/view.h"
#include "sidecar/worker.h"

struct open_search {
    struct request *request;
    struct policy *policy;
    char *view;
    json_t *found;
};

/* A private mount's files are in the same view. */
static bool may_be_in_draft(const void *policy, const char *path)
{
    const struct policy_mount *mount = policy_find_mount(policy, path);
    return !mount || mount->draft;
}

static void search_processes(void *context)
{
    struct open_search *search = context;
    struct statx st;
    if (statx(AT_FDCWD, search->view, AT_STATX_DONT_SYNC, 0, &st) == 0 &&
        (st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        search->found = holders_find_open(makedev(st.stx_dev_major, st.stx_dev_minor),
                                          may_be_in_draft, search->policy);
    else
        search->found = json_object();
}

static void after_search(void *context)
{
    autofree struct open_search *search = context;
    request_reply(search->request, search->found);
    policy_unref(search->policy);
    free(search->view);
}

static int handle_find_open(struct request *request, struct error *err)
{
    const struct session *session =
        session_for(request->caller, request_string(request, "session"), err);
    if (!session)
        return -EINVAL;
    const char *name = view_name(session, mounts_namespace(), true);
    if (!name) {
        request_reply(request, json_object());
        return 0;
    }
    autofree struct open_search *search = calloc(1, sizeof *search);
    if (!search || !(search->view = mounts_view_dir(sidecar.workspace.dir, name)))
        return out_of_memory(err);
    search->request = request;
    search->policy = policy_ref(sidecar.policy);
    worker_submit(search_processes, after_search, steal_pointer(&search));
    return 0;
}

static const struct field find_fields[] = {{"session", FIELD_NAME, true}, {NULL}};

static const struct operation operations[] = {
    {"draft.find_open", CALLER_OWNER, find_fields, handle_find_open, OPERATION_INTERNAL},
    {NULL},
};

const struct op_group open_files_op_group = {.operations = operations};
