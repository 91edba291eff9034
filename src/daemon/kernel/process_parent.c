#include "daemon/kernel/process_parent.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/number.h"

static pid_t field(const char *status, const char *label)
{
    uint64_t id;
    return number_after(status, label, 10, &id) == 0 ? (pid_t)id : 0;
}

size_t process_parents(pid_t thread, int *processes, size_t limit)
{
    size_t count = 0;
    while (thread > 1 && count < limit) {
        /* Not /proc/N/stat: that waits for an execve(2), which may be waiting for us. */
        char path[32], status[512];
        snprintf(path, sizeof path, "/proc/%d/status", (int)thread);
        autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t length = fd < 0 ? -1 : read(fd, status, sizeof status - 1);
        if (length <= 0)
            break;
        status[length] = '\0';
        processes[count++] = field(status, "\nTgid:");
        thread = field(status, "\nPPid:");
    }
    return count;
}
