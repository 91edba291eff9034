/*
 * Whom this process works for: the user of a command, or the sender of a request.
 *
 * A hub's client and a session are confined, and must learn no path of the host. Replacing such
 * paths in finished messages would confirm a guess that the caller had put into a name. So they
 * get only the messages that are written for them: those of requester_refuse() and
 * requester_note(), with each host path passed through requester_path().
 */
#pragma once

#include "base/json.h"
#include "ipc/workspace.h"

/* All zero for a command. */
extern struct requester {
    const struct workspace *workspace;
    uint64_t session;   /* the id that the request's session had when it was checked; or 0 */
    const char *client; /* the name of a hub's client, or NULL */
    bool is_confined;
    const json_t *mounts; /* {PATH: SOURCE, or null if it has none} that the session may see */
    const json_t *user;   /* {"uid", "gid", "groups"} if its profile has a user */
    json_t *notes;        /* an array */
    void (*on_locked)(void);
} requester;

static inline bool requester_is_request(void)
{
    return requester.workspace != NULL;
}

/* As error_set(). A request also gets `code`. */
#define requester_refuse(err, number, code, ...)                                                   \
    ERROR_WITH(err, number, requester_is_request() ? (code) : "", __VA_ARGS__)

/* As report(), but a request gets it among its notes. */
void requester_note(const char *format, ...) printf_like(1, 2);

/*
 * A path of the host as the requester may know it. For a confined one that is its workspace path,
 * that of a mount whose source lies in it, or "". The caller frees it.
 */
char *requester_path(const char *host_path);
/* Whether no deeper one of `mounts` covers `path`, which lies in `mount`. */
bool requester_mount_serves(const char *mount, const char *path);
