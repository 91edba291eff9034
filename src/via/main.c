/*
 * sbxfs-via: holds one key outside a sandbox, and adds it to the requests that the sandbox sends to
 * its listener. sbxfs-sandbox starts it as sandbox/protocol.h says, with every signal blocked.
 */
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/text.h"
#include "base/wire.h"
#include "policy/credential.h"
#include "sandbox/protocol.h"
#include "via/client.h"
#include "via/record.h"

enum {
    CLIENTS_MAX = 256, /* more wait in the listener's queue */
    SETTINGS_MAX = 1 << 20,
    NOBODY = 65534,
};

static struct buffer settings; /* the strings below point into it */
static const char *credential;
static struct upstream upstream;
static pid_t parent;
static sem_t free_slots;

static bool read_settings(void)
{
    autoclose int fd = VIA_SETTINGS;
    if (file_read_all(fd, SETTINGS_MAX, &settings) < 0)
        return false;
    struct wire in = {settings.data, settings.length};
    credential = wire_text(&in);
    const char *url = wire_text(&in), *header = wire_text(&in), *key = wire_text(&in);
    upstream.rules.placeholder = wire_text(&in);
    upstream.rules.needs_placeholder = wire_number(&in);
    parent = (pid_t)wire_number(&in);
    if (in.failed || credential_check_url(url, NULL) < 0 ||
        credential_check_header(header, NULL) < 0)
        return false;
    size_t length;
    const char *path = credential_url_path(url, &length), *gap = strstr(header, "{}");
    upstream.origin = strndup(url, (size_t)(path - url));
    upstream.rules.prefix = strndup(path, length);
    upstream.rules.header = strndup(header, strcspn(header, ":"));
    upstream.key_header = text_format("%.*s%s%s", (int)(gap - header), header, key, gap + 2);
    return upstream.origin && upstream.rules.prefix && upstream.rules.header &&
           upstream.key_header && via_mask_init(&upstream.mask, key) == 0;
}

/* A change of user resets the last two settings, so they follow it. */
static bool drop_privilege(void)
{
    if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
                           setresuid(NOBODY, NOBODY, NOBODY) < 0))
        return false;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

static void *serve_client(void *fd)
{
    via_client_serve((int)(intptr_t)fd, credential, &upstream);
    sem_post(&free_slots);
    return NULL;
}

static void *accept_clients(void *context UNUSED)
{
    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&free_slots));
        int fd = accept4(VIA_LISTENER, NULL, NULL, SOCK_CLOEXEC);
        pthread_t thread;
        if (fd >= 0 && pthread_create(&thread, NULL, serve_client, (void *)(intptr_t)fd) == 0) {
            pthread_detach(thread);
            continue;
        }
        /* Out of descriptors or threads: give other clients time to finish. */
        close_fd(&fd);
        sem_post(&free_slots);
        poll(NULL, 0, 100);
    }
    return NULL;
}

int main(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    if (!read_settings()) {
        report("sbxfs-via is started by the sbxfs of the same version, not by hand");
        return EXIT_LAUNCH_FAILED;
    }
    /* Root's own certificate files may be closed to the user that it becomes. */
    upstream_read_authorities(&upstream);
    file_raise_limit();
    pthread_t thread;
    if (!drop_privilege() || chdir("/") < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) ||
        sem_init(&free_slots, 0, CLIENTS_MAX) < 0 ||
        pthread_create(&thread, NULL, accept_clients, NULL) != 0)
        _exit(EXIT_LAUNCH_FAILED);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    TEMP_FAILURE_RETRY(sigwaitinfo(&ending, NULL));
    via_records_close();
    _exit(0);
}
