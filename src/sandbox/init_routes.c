/* Whether the command has sent anything that its network could not deliver. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "sandbox/protocol.h"

/* /proc/net/snmp has a line of names for each protocol, and below it a line of their values. */
static uint64_t read_counter(const char *table, const char *name)
{
    const char *at = strstr(table, name), *value = at ? strchr(at, '\n') : NULL;
    for (; value && at > table && *at != '\n'; at--)
        if (*at == ' ')
            value = strchr(value + 1, ' ');
    const char *digits = value ? value + 1 : "";
    uint64_t count;
    return number_scan(&digits, 10, UINT64_MAX, &count) < 0 ? 0 : count;
}

uint64_t init_count_unrouted(void)
{
    autobuffer struct buffer table = {0};
    if (file_read(AT_FDCWD, "/proc/net/snmp", 1 << 16, &table) < 0 || !table.data)
        return 0;
    return read_counter(table.data, " OutNoRoutes ");
}
