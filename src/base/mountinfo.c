#include "base/mountinfo.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/number.h"

/* Cuts the next field off *line and undoes its octal escapes in place. */
static const char *next_field(char **line)
{
    char *field = strsep(line, " ");
    if (!field)
        return "";
    char *out = field;
    for (const char *in = field; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

dev_t mountinfo_scan_device(const char **text, unsigned base)
{
    uint64_t major, minor;
    if (number_scan(text, base, UINT32_MAX, &major) < 0 || **text != ':')
        return 0;
    ++*text;
    return number_scan(text, base, UINT32_MAX, &minor) < 0 ? 0 : makedev(major, minor);
}

int mountinfo_each(int (*each)(void *context, const struct mount_entry *entry), void *context)
{
    autobuffer struct buffer table = {0};
    int result = file_read(AT_FDCWD, "/proc/self/mountinfo", 256 << 20, &table);
    char *rest = table.data;
    for (char *line; result == 0 && (line = strsep(&rest, "\n")) && *line;) {
        struct mount_entry entry;
        next_field(&line);
        next_field(&line);
        entry.dev = mountinfo_scan_device(&(const char *){next_field(&line)}, 10);
        entry.root = next_field(&line);
        entry.point = next_field(&line);
        entry.options = next_field(&line);
        while (line && strcmp(next_field(&line), "-") != 0)
            continue;
        entry.type = next_field(&line);
        entry.source = next_field(&line);
        entry.super_options = next_field(&line);
        result = each(context, &entry);
    }
    return result;
}

static int is_sbxfs_at(void *dev, const struct mount_entry *entry)
{
    return entry->dev == *(dev_t *)dev && strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0;
}

bool mountinfo_is_sbxfs(dev_t dev)
{
    return major(dev) == 0 && mountinfo_each(is_sbxfs_at, &dev) != 0;
}
