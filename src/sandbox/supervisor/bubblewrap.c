#include "sandbox/supervisor/bubblewrap.h"

#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/path.h"
#include "base/program.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "proxy/netns.h"
#include "sandbox/supervisor/network.h"
#include "sandbox/supervisor/privilege.h"
#include "sandbox/supervisor/streams.h"
#include "sandbox/supervisor/via.h"

/* What is needed only while bubblewrap starts. */
struct bubblewrap_startup {
    const struct sandbox *box;
    const struct bubblewrap *bwrap;
    char *program;
    struct fd_number options_fd, filter_fd, config_fd;
    int options, filter; /* pipes to it */
    int messages;        /* its standard error */
};

static void start_free(struct bubblewrap_startup *start)
{
    free(start->program);
    close_fd(&start->options);
    close_fd(&start->filter);
    close_fd(&start->messages);
}

static void find_user(struct sandbox *box)
{
    struct launch_spec *spec = &box->spec;
    box->as_root = spec->uid == 0;
    box->switches = spec->uid != geteuid();
    const struct passwd *account = getpwuid((uid_t)spec->uid);
    launch_spec_set(spec, &box->user, account ? account->pw_name : "user");
}

/*
 * Root gets no user namespace: in one, every other user's files would seem to be nobody's. The
 * filter keeps it from making one.
 */
static void add_namespaces(struct sandbox *box)
{
    sandbox_add(box, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
                "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--chdir", "/");
    if (!box->as_root)
        sandbox_add(box, "--unshare-user", "--disable-userns");
    if (box->spec.network != NETWORK_HOST && !box->spec.shares_network)
        sandbox_add(box, "--unshare-net");
}

/*
 * RLIMIT_NPROC counts within a user namespace, and so needs no control group; but root is exempt
 * from it. Neither count is to include the launcher's own processes.
 */
static int add_limits(const struct sandbox *box, struct init_config *config,
                      struct bubblewrap *bwrap, struct error *err)
{
    uint64_t limits[CGROUP_CONTROLLERS] = {[CGROUP_MEMORY] = box->spec.memory};
    if (box->spec.processes && box->as_root)
        limits[CGROUP_PIDS] = box->spec.processes + 2;
    else if (box->spec.processes)
        config->processes = box->spec.processes + 1;
    if (!limits[CGROUP_MEMORY] && !limits[CGROUP_PIDS])
        return 0;
    bwrap->cgroup = cgroup_create(limits, err);
    return bwrap->cgroup ? 0 : error_value(err->number);
}

static void put_list(struct buffer *out, const struct launch_list *list)
{
    wire_put_number(out, list->count);
    for (size_t i = 0; i < list->count; i++)
        wire_put_text(out, list->items[i]);
}

/* With --read or --write, ~/.gitconfig is the host's, which sbxfs must not change. */
static bool has_own_gitconfig(const struct sandbox *box)
{
    autofree char *path = path_join(box->home, ".gitconfig");
    for (size_t i = 0; path && i < box->spec.source_paths.count; i++)
        if (strcmp(path, box->spec.source_paths.items[i]) == 0)
            return false;
    return path && strcmp(sandbox_getenv(box, "HOME") ?: "", box->home) == 0;
}

/* The command's environment goes in this file, so that it can affect no process before it. */
static struct fd_number pass_config(struct sandbox *box, struct init_config *config)
{
    const char *cwd = box->spec.cwd ?: box->home;
    config->has_git = box->spec.workspace != NULL;
    config->has_own_gitconfig = has_own_gitconfig(box);
    autobuffer struct buffer text = {0};
    wire_put_bytes(&text, config, sizeof *config);
    wire_put_text(&text, cwd);
    put_list(&text, &box->spec.argv);
    put_list(&text, &box->env);
    return sandbox_pass_data(box, &text);
}

static int open_channels(struct sandbox *box, struct init_config *config, struct bubblewrap *bwrap,
                         struct bubblewrap_startup *start)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    bwrap->init = ends[0];
    sandbox_pass(box, config->socket = ends[1]);
    if (setsockopt(bwrap->init, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    start->filter = ends[1];
    start->filter_fd = sandbox_pass(box, ends[0]);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    start->options = ends[1];
    start->options_fd = sandbox_pass(box, ends[0]);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    bwrap->messages = ends[0];
    start->messages = ends[1];
    return 0;
}

static int prepare_child(void *context, struct error *err)
{
    const struct bubblewrap_startup *start = context;
    const struct sandbox *box = start->box;
    setpgid(0, 0);
    for (size_t i = 0; i < box->passed_count; i++)
        fcntl(box->passed[i], F_SETFD, 0);
    int result = start->bwrap->cgroup ? cgroup_join(start->bwrap->cgroup, err) : 0;
    /* What an ordinary user gains by joining is lost at the execve(2) of bubblewrap. */
    if (result == 0 && box->spec.shares_network && (result = netns_join(SUPERVISOR_NETWORK)) < 0)
        return error_system(err, result, "cannot join the network of the background commands");
    return result == 0 && geteuid() == 0 ? privilege_prepare(box, err) : result;
}

static int report_failure(const struct error *err)
{
    dprintf(STDERR_FILENO, "%s\n", err->message);
    return EXIT_LAUNCH_FAILED;
}

static int spawn(struct sandbox *box, struct bubblewrap *bwrap, struct bubblewrap_startup *start,
                 struct error *err)
{
    char init[] = INSIDE_INIT;
    char *argv[] = {start->program,         "--seccomp", start->filter_fd.text, "--args",
                    start->options_fd.text, init,        start->config_fd.text, NULL};
    /* With a terminal as its output, bubblewrap gives that a name in the sandbox: /dev/console. */
    int output = isatty(SUPERVISOR_TERMINAL) ? SUPERVISOR_TERMINAL : SPAWN_INHERIT;
    pid_t pid = spawn_start(&(struct spawn){
        argv,
        (char *[]){NULL},
        SPAWN_FDS(SPAWN_INHERIT, output, start->messages),
        .death_signal = SIGKILL,
        .prepare = prepare_child,
        .context = start,
        .on_failure = report_failure,
    });
    if (pid < 0)
        return error_system(err, pid, "cannot start bubblewrap");
    setpgid(pid, pid);
    bwrap->pid = pid;
    while (box->passed_count)
        close(box->passed[--box->passed_count]);
    return 0;
}

static int check_memory(const struct sandbox *box, struct error *err)
{
    if (!box->spec.failed)
        return 0;
    return error_set(err, ENOMEM, "cannot prepare the sandbox: out of memory or descriptors");
}

/* All that makes descriptors for bubblewrap to inherit. */
static int prepare(struct sandbox *box, struct init_config *config, struct bubblewrap *bwrap,
                   struct bubblewrap_startup *start, struct error *err)
{
    int result = open_channels(box, config, bwrap, start);
    if (result < 0)
        return error_system(err, result, "cannot prepare the sandbox");
    if ((result = streams_prepare(box, config, err) ?: add_limits(box, config, bwrap, err)) < 0)
        return result;
    add_namespaces(box);
    sandbox_environment(box, box->spec.cwd ?: box->home);
    if ((result = via_prepare(box, err)) < 0)
        return result;
    sandbox_add_etc_files(box);
    start->config_fd = pass_config(box, config);
    return check_memory(box, err);
}

static int await_release(struct error *err)
{
    struct control control;
    if (recv(SUPERVISOR_CONTROL, &control, sizeof control, 0) != sizeof control ||
        control.type != CONTROL_START)
        return error_set(err, ECANCELED, "the command's caller did not let it start");
    return 0;
}

/* If bubblewrap has ended already, its own message will say why. */
static int send_options(struct sandbox *box, struct bubblewrap_startup *start, struct error *err)
{
    autobuffer struct buffer text = {0};
    for (size_t i = 0; i < box->options.count; i++)
        buffer_append(&text, box->options.items[i], strlen(box->options.items[i]) + 1);
    box->spec.failed |= text.failed;
    if (check_memory(box, err) < 0)
        return -ENOMEM;
    if (file_write_all(start->options, text.data, text.length) < 0)
        return 0;
    close_fd(&start->options);
    int result = (box->held ? await_release(err) : 0) ?: sandbox_write_filter(start->filter, err);
    return result == -EPIPE ? 0 : result;
}

int bubblewrap_start(struct sandbox *box, struct bubblewrap *bwrap, struct error *err)
{
    AUTO(start_free)
    struct bubblewrap_startup start = {
        box,           bwrap,        .program = program_find_host("bwrap"),
        .options = -1, .filter = -1, .messages = -1};
    if (!start.program)
        return error_set(err, ENOENT, "cannot find bwrap; install the package bubblewrap");
    find_user(box);
    sandbox_choose_private_paths(box);
    if (check_memory(box, err) < 0)
        return -ENOMEM;
    if (box->switches && geteuid() != 0)
        return error_set(err, EPERM, "only root can run commands as the profile's user, %s",
                         box->user);
    struct init_config config = {.umask = (int)box->spec.umask,
                                 .on_demand = box->terminal_on_demand,
                                 .keep_children = box->spec.keep_children != 0,
                                 .is_served = network_is_served(box),
                                 .shares_network = box->spec.shares_network != NETWORK_UNSHARED,
                                 .reports_start = box->spec.reports_start != 0};
    int result = prepare(box, &config, bwrap, &start, err);
    /*
     * The mounts are worked out while bubblewrap loads, unless they have to be staged before; and
     * the filter while it mounts. The filter comes last, and without one it runs nothing: so a
     * failure on the way cannot leave a sandbox half closed.
     */
    if (result == 0 && box->switches)
        result = sandbox_add_mounts(box, err) ?: spawn(box, bwrap, &start, err);
    else if (result == 0)
        result = spawn(box, bwrap, &start, err) ?: sandbox_add_mounts(box, err);
    return result ?: send_options(box, &start, err);
}
