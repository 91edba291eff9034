#include "sidecar/process.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"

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
    uint64_t number = 0;
    /* The second field is the program's name, which may hold anything. */
    const char *at = result == 0 && text.length ? strrchr(text.data, ')') : NULL;
    for (int field = 3; at && (at = strchr(at, ' ')); field++) {
        at++;
        if (field == PARENT_FIELD && number_scan(&at, 10, INT_MAX, &number) < 0)
            break;
        if (field == STARTED_FIELD && number_scan(&at, 10, UINT64_MAX, started) == 0) {
            *parent = (pid_t)number;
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
    uint64_t pid;
    return number_after(text.data, "\nPid:", 10, &pid) < 0 ? 0 : (pid_t)pid;
}
