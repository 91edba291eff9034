/*
 * The host's Unix sockets that a sandbox gets. Each is bound by a real path of which no session can
 * change any part, so what was checked here is what bubblewrap finds.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "ipc/workspace.h"
#include "sandbox/caller_variables.h"
#include "sandbox/supervisor/host_files.h"
#include "sandbox/supervisor/ssh_keys.h"

#define INSIDE_SSH_AGENT INSIDE_DIR "/ssh-agent"
#define SYSTEM_KNOWN_HOSTS "/etc/ssh/ssh_known_hosts"

/* This also knows the workspaces of another state directory, or under another mount. */
static bool lies_in_workspace_folder(const char *real)
{
    autofree char *dir = path_parent(real);
    autofree char *lock = dir ? path_join(dir, WORKSPACE_LOCK) : NULL;
    return !lock || access(lock, F_OK) == 0;
}

static const char *objection(const struct sandbox *box, const struct host_file *file)
{
    struct stat st;
    if (file->inside || (file->is_writable && !sandbox_masks(box, file->real)))
        return "it lies among the files that sbxfs serves, where a session could put another in "
               "its place; have the server listen elsewhere";
    if (sandbox_masks(box, file->real) || lies_in_workspace_folder(file->real))
        return "it is one of sbxfs's own files, through which a job could act as the owner";
    if (lstat(file->real, &st) < 0)
        return strerror(errno);
    if (!S_ISSOCK(st.st_mode))
        return "it is not a socket";
    return st.st_nlink > 1 ? "it has a second name, and so could be one of sbxfs's own" : NULL;
}

static int add_socket(struct sandbox *box, const char *path, const char *inside, const char *what,
                      struct error *err)
{
    autohostfile struct host_file file = {0};
    int result = *path == '/' ? host_file_find_warily(box, path, &file) : 0;
    const char *why = *path != '/' ? "its path is not absolute"
                      : result < 0 ? strerror(-result)
                                   : objection(box, &file);
    if (why)
        return error_set(err, result ? -result : EPERM, "cannot pass %s %s: %s", what, path, why);
    launch_spec_add(&box->spec, &box->socket_sources, file.real);
    launch_spec_add(&box->spec, &box->socket_paths, inside);
    return 0;
}

/* As the system's list, which leaves the session free to keep its own. */
static void add_known_hosts(struct sandbox *box)
{
    static const char *const lists[] = {SYSTEM_KNOWN_HOSTS, "~/.ssh/known_hosts"};
    autobuffer struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        autofree char *path = host_file_expand(lists[i]);
        int result = path ? ssh_keys_read(box, path, &text) : -ENOMEM;
        if (result < 0 && result != -ENOENT && result != -ENOTDIR)
            sandbox_note(box, "ssh in the sandbox goes without %s: %s", lists[i],
                         host_file_problem(result));
    }
    if (text.length)
        sandbox_add(box, "--perms", "0644", "--file", sandbox_pass_data(box, &text).text,
                    SYSTEM_KNOWN_HOSTS);
}

static int add_ssh_agent(struct sandbox *box, struct error *err)
{
    const char *path = NULL;
    for (char **entry = box->spec.caller_variables.items; entry && *entry; entry++)
        if (text_starts_with(*entry, SSH_AGENT_VARIABLE "="))
            path = *entry + strlen(SSH_AGENT_VARIABLE "=");
    int result =
        path ? add_socket(box, path, INSIDE_SSH_AGENT, "the SSH agent's socket", err)
             : error_set(err, ENOENT,
                         "cannot pass the SSH agent: " SSH_AGENT_VARIABLE " is not set; "
                         "start one with eval \"$(ssh-agent)\", and add a key with ssh-add");
    /* A setting also holds for the commands that cron or a service starts, which have no agent. */
    if (result == -ENOENT && box->spec.ssh_agent == SSH_AGENT_IF_ANY)
        return 0;
    if (result < 0)
        return result;
    box->has_ssh_agent = true;
    launch_spec_add(&box->spec, &box->spec.env, SSH_AGENT_VARIABLE "=" INSIDE_SSH_AGENT);
    add_known_hosts(box);
    return 0;
}

int sandbox_find_sockets(struct sandbox *box, struct error *err)
{
    for (char **path = box->spec.sockets.items; path && *path; path++) {
        if (path_below(*path, INSIDE_DIR) || path_below(*path, "/proc") ||
            path_below(*path, "/.sbx"))
            return error_set(err, EINVAL,
                             "cannot pass the socket %s: the sandbox needs that place for itself",
                             *path);
        int result = add_socket(box, *path, *path, "the socket", err);
        if (result < 0)
            return result;
    }
    return box->spec.ssh_agent ? add_ssh_agent(box, err) : 0;
}
