#include "sidecar/process.h"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

int process_inspect(pid_t pid, pid_t *parent, uint64_t *started)
{
    enum {
        PARENT_FIELD = 4,
        STARTED_FIELD = 22,
    };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    autobuffer struct buffer text = {0};
    int result = file_read(AT_FDCWD, path, 4096, &text);
    /* The second field is the program's name, which may hold anything. */
    const char *at = result == 0 && text.length ? strrchr(text.data, ')') : NULL;
    for (int field = 3; at && (at = strchr(at + 1, ' ')); field++) {
        if (field == PARENT_FIELD)
            *parent = (pid_t)strtol(at, NULL, 10);
        if (field == STARTED_FIELD) {
            *started = strtoull(at, NULL, 10);
            return 0;
        }
    }
    return -ESRCH;
}

pid_t process_of(int pidfd)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    autobuffer struct buffer text = {0};
    if (file_read(AT_FDCWD, path, 4096, &text) < 0 || !text.length)
        return 0;
    const char *line = strstr(text.data, "\nPid:");
    long pid = line ? strtol(line + strlen("\nPid:"), NULL, 10) : 0;
    return pid > 0 ? (pid_t)pid : 0;
}
