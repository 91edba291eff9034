#include "base/mappings.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"

/* A process whose first thread has ended shows its mappings only under the others. */
static void read_maps(pid_t pid, struct buffer *maps)
{
    autofree char *path = text_format("/proc/%d/task", (int)pid);
    DIR *threads = path ? opendir(path) : NULL;
    if (!threads)
        return;
    for (const struct dirent *entry; maps->length == 0 && (entry = readdir(threads));) {
        autofree char *file = *entry->d_name == '.' ? NULL : text_format("%s/maps", entry->d_name);
        /* What was read before a failure still counts. */
        if (file && file_read(dirfd(threads), file, 1 << 30, maps) == -ENOMEM)
            break;
    }
    closedir(threads);
}

/* RANGE PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_line(char *line, struct mapping *mapping)
{
    strsep(&line, " ");
    const char *permissions = strsep(&line, " ");
    strsep(&line, " ");
    if (!line)
        return false;
    unsigned long major = strtoul(line, &line, 16);
    if (*line != ':')
        return false;
    mapping->device = makedev(major, strtoul(line + 1, &line, 16));
    mapping->inode = strtoull(line, NULL, 10);
    mapping->shared = strchr(permissions, 's');
    return mapping->inode != 0;
}

void mappings_each(void (*each)(void *context, const struct mapping *mapping), void *context)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        struct mapping mapping = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        autobuffer struct buffer maps = {0};
        if (mapping.pid > 0)
            read_maps(mapping.pid, &maps);
        char *rest = maps.length ? maps.data : NULL;
        for (char *line; (line = strsep(&rest, "\n"));)
            if (parse_line(line, &mapping))
                each(context, &mapping);
    }
    closedir(processes);
}
