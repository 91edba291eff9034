/*
 * What the launcher's processes say to each other:
 *
 *     caller - sbxfs-sandbox - bwrap - sbxfs-init - command
 *
 * The first three are outside the sandbox. sbxfs-init is its process 1. It has no privilege that
 * the command lacks, and nothing that it says is trusted. Both sockets are SOCK_SEQPACKET.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* The descriptors that sbxfs-sandbox starts with. */
enum {
    SUPERVISOR_CONTROL = 3, /* struct control in, struct launch_event out */
    SUPERVISOR_SPEC,        /* a file that holds launch_spec_encode() */
    SUPERVISOR_TERMINAL,    /* the slave of the private terminal, or /dev/null */
    SUPERVISOR_NETWORK,     /* the network namespace that it shares, or /dev/null */
    SUPERVISOR_STREAMS,     /* the command's three */
    SUPERVISOR_FD_END = SUPERVISOR_STREAMS + 3,
};
/* Its flags. The first three are fields of struct launch_io. */
#define SUPERVISOR_ON_DEMAND "--terminal-on-demand"
#define SUPERVISOR_FOR_OWNER "--for-owner"
#define SUPERVISOR_HELD "--held"
#define SUPERVISOR_PRIVATE_INPUT "--private-input" /* nothing else reads the input pipe */
/* With this alone it builds no sandbox, and sends an int result with a namespace attached. */
#define SUPERVISOR_MAKE_NETWORK "--make-network"

/* The descriptors that sbxfs-via starts with. */
enum {
    VIA_EVENTS = SUPERVISOR_CONTROL, /* struct launch_event out */
    VIA_LISTENER,
    /*
     * A file of base/wire.h fields: the credential's name, url, header and value, the placeholder,
     * whether requests need that, and the supervisor's process id.
     */
    VIA_SETTINGS,
};

/* From the caller or the supervisor, for sbxfs-init. */
struct control {
    enum {
        CONTROL_SIGNAL_COMMAND,
        CONTROL_SIGNAL_GROUP,
        CONTROL_SIGNAL_ALL,
        CONTROL_START, /* the network is served; from the caller, launch_release() */
    } type;
    int signal;
};

/*
 * sbxfs-init's one argument is a descriptor of a file of base/wire.h fields: struct init_config as
 * bytes, the directory, then the counted arguments and the counted environment.
 */
struct init_config {
    int socket;
    int terminal;   /* or -1 */
    int streams[3]; /* -1 for /dev/null */
    int umask;
    int on_demand;
    int keep_children;
    int is_served; /* it sends its network namespace, and waits for CONTROL_START */
    int shares_network;
    int reports_start;
    int has_git;           /* there is an INSIDE_GIT_CONFIG */
    int has_own_gitconfig; /* ~/.gitconfig is the session's private file */
    uint64_t processes;    /* for RLIMIT_NPROC, or 0 */
};

/* From sbxfs-init. */
struct init_report {
    enum {
        INIT_READY,   /* with the network namespace attached, if that is to be served */
        INIT_FAILED,  /* `text` says at what, and `value` is an errno value */
        INIT_NO_CWD,  /* `value` is an errno value */
        INIT_NO_EXEC, /* `value` is an errno value. `text` names a missing interpreter, if any. */
        INIT_STARTED, /* with `reports_start` */
        INIT_STOPPED, /* `value` is the signal */
        INIT_WANTS_TERMINAL,
        INIT_NO_ROUTE,    /* the command has failed, and init_count_unrouted() has grown */
        INIT_ENDED,       /* `value` is the wait status, and no other process is left */
        INIT_ENDED_FIRST, /* the same, but children remain */
    } type;
    int value;
    char text[1024];
};

enum {
    EXIT_TIMEOUT = 124,
    EXIT_LAUNCH_FAILED = 125,
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
    /* Above the ports that the kernel hands out. Those of further network slots follow each. */
    PROXY_PORT = 61080,
    VIA_FIRST_PORT = 61100, /* and the next ones, for each further credential with `via` */
};

/* Where sbxfs keeps its own things in a sandbox. */
#define INSIDE_DIR "/run/sbxfs"
#define INSIDE_INIT INSIDE_DIR "/sbxfs-init"
#define INSIDE_BIN INSIDE_DIR "/bin"
#define INSIDE_GIT INSIDE_DIR "/git"
#define INSIDE_GIT_CONFIG INSIDE_GIT "/personal" /* the owner's settings */
#define INSIDE_GIT_FALLBACK INSIDE_GIT "/all"    /* the system's, and then those */

/* Makes the command's git read INSIDE_GIT_CONFIG. It may change the environment. */
void init_git_settings(bool has_own_gitconfig);

/* How often anything in this network namespace has tried to reach a host that it cannot. */
uint64_t init_count_unrouted(void);

static inline struct sockaddr_in proxy_address(void)
{
    return (struct sockaddr_in){AF_INET, htons(PROXY_PORT), {htonl(INADDR_LOOPBACK)}};
}

/* The argument that makes sbxfs-init the command of sandbox_probe(), and how that can fail. */
#define INIT_PROBE "--probe"
enum {
    PROBE_NOT_ISOLATED = 3,
    PROBE_NO_PROXY,
};
/* `host_namespace` is the inode number of the host's network. Returns the exit code. */
int init_probe(const char *host_namespace);
