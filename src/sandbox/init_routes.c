/* Whether the command has sent anything that its network could not deliver. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "sandbox/protocol.h"

/* /proc/net/snmp has a line of names for each protocol, and below it a line of their values. */
static bool has_counted(const char *table, const char *name)
{
    const char *at = strstr(table, name), *value = at ? strchr(at, '\n') : NULL;
    for (; value && at > table && *at != '\n'; at--)
        if (*at == ' ')
            value = strchr(value + 1, ' ');
    return value && value[1] != '0';
}

bool init_lacked_route(void)
{
    autobuffer struct buffer table = {0};
    return file_read(AT_FDCWD, "/proc/net/snmp", 1 << 16, &table) == 0 && table.data &&
           has_counted(table.data, " OutNoRoutes ");
}
