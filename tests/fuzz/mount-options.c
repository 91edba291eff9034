/* Accepted options hold only valid values, and sloppiness changes nothing about them. */
#include <string.h>
#include <sys/mount.h>

#include "base/text.h"
#include "ipc/mount_options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_valid(const struct mount_options *options)
{
    for (size_t i = 0; i < options->allow.count; i++)
        if (options->allow.items[i].path[0] != '/' || !options->narrowed)
            return false;
    return (!options->session || text_is_name(options->session)) &&
           (!options->profile || text_is_name(options->profile)) &&
           !(options->flags & (MS_BIND | MS_MOVE | MS_SHARED));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size);
    struct mount_options strict = {0}, sloppy = {0};
    struct error err = {0};
    bool accepted = mount_options_parse(&strict, text, false, &err) == 0;
    bool tolerated = mount_options_parse(&sloppy, text, true, NULL) == 0;
    if ((!accepted && !err.message[0]) || (tolerated && !is_valid(&sloppy)))
        abort();
    if (accepted && (!tolerated || !is_valid(&strict) || strict.flags != sloppy.flags ||
                     strict.allow.count != sloppy.allow.count))
        abort();
    mount_options_free(&strict);
    mount_options_free(&sloppy);
    return 0;
}
