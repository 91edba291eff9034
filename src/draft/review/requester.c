#include "draft/review/requester.h"

#include <string.h>

#include "base/path.h"

struct requester requester;

void requester_note(const char *format, ...)
{
    autofree char *text = text_format_rest(format);
    autofree char *safe = text ? text_escape(text) : NULL;
    if (!requester.notes || json_array_append_new(requester.notes, json_string(safe)) < 0)
        report("%s", text ?: "out of memory");
}

char *requester_path(const char *host_path)
{
    if (!requester.is_confined)
        return strdup(host_path);
    const char *mount, *best = NULL, *rest = NULL, *inside = "";
    const json_t *value;
    json_object_foreach ((json_t *)requester.mounts, mount, value) {
        const char *source = json_string_value(value);
        if (!source)
            continue;
        const char *below = path_below(host_path, source);
        if (below && (!rest || strlen(below) < strlen(rest))) {
            best = mount;
            rest = below;
        } else if (!*inside && path_below(source, host_path)) {
            inside = mount;
        }
    }
    return best ? path_join(best, rest) : strdup(inside);
}

bool requester_mount_serves(const char *mount, const char *path)
{
    const char *other;
    const json_t *value;
    json_object_foreach ((json_t *)requester.mounts, other, value) {
        if (path_below(path, other) && strlen(other) > strlen(mount))
            return false;
    }
    return true;
}
