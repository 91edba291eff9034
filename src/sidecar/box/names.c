
#include "sidecar/box/names.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

enum {
    EXTENSION_MAX = 16
};

static const char *extension_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name || strlen(dot) > EXTENSION_MAX)
        return name + strlen(name);
    return dot - name > 4 && strncmp(dot - 4, ".tar", 4) == 0 ? dot - 4 : dot;
}

char *name_numbered(const char *name, unsigned number)
{
    char suffix[16] = "";
    if (number > 1)
        snprintf(suffix, sizeof suffix, "-%u", number);
    const char *extension = extension_of(name);
    size_t stem = (size_t)(extension - name);
    size_t room = NAME_MAX - strlen(suffix) - strlen(extension);
    if (stem > room) {
        stem = room;
        while (stem > room - 3 && ((unsigned char)name[stem] & 0xc0) == 0x80)
            stem--;
    }
    return text_format("%.*s%s%s", (int)stem, name, suffix, extension);
}

/* Bytes that are no UTF-8 cannot be told in JSON, so they become %XX. */
static char *clean_component(const char *name, size_t length)
{
    autobuffer struct buffer out = {0};
    for (size_t at = 0, size; at < length; at += size ? size : 1) {
        uint32_t point;
        size = text_decode_utf8(name + at, length - at, &point);
        if (size)
            buffer_append(&out, name + at, size);
        else
            buffer_printf(&out, "%%%02X", (unsigned char)name[at]);
    }
    return out.failed ? NULL : name_numbered(out.data ? out.data : "", 1);
}

char *name_from_attachment(const char *given, const char *fallback)
{
    /* Browsers and mail programs on Windows send whole paths. */
    const char *name = path_name(given), *backslash = strrchr(name, '\\');
    if (backslash)
        name = backslash + 1;
    if (!*name || path_is_dot(name))
        name = fallback;
    return clean_component(name, strlen(name));
}

char *name_from_path(const char *path)
{
    struct buffer out = {0};
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        autofree char *component = clean_component(path, length);
        if (!component)
            out.failed = true;
        else if (!path_is_dot(component))
            buffer_printf(&out, "%s%s", out.length ? "/" : "", component);
    }
    return buffer_steal(&out);
}

/* A repository's settings can make git run a program, and many shell prompts run git. */
bool name_is_reserved(const char *name)
{
    return strcasecmp(name, ".git") == 0;
}

int name_create(int dir, const char *name, mode_t mode, char **chosen)
{
    int fd = -EEXIST;
    for (unsigned number = 1; fd == -EEXIST; number++) {
        free(*chosen);
        *chosen = name_numbered(name, number);
        fd = *chosen ? file_open_beneath(dir, *chosen, O_WRONLY | O_CREAT | O_EXCL, mode, 0)
                     : -ENOMEM;
    }
    return fd;
}
