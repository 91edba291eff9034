#include "sandbox/supervisor/sandbox.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"

void sandbox_add_words(struct sandbox *box, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        launch_spec_add(&box->spec, &box->options, words[i]);
}

struct fd_number sandbox_pass(struct sandbox *box, int fd)
{
    struct fd_number number;
    snprintf(number.text, sizeof number.text, "%d", fd);
    if (fd >= 0 && box->passed_count < SANDBOX_PASSED_MAX) {
        box->passed[box->passed_count++] = fd;
    } else {
        close_fd(&fd);
        box->spec.failed = true;
    }
    return number;
}

struct fd_number sandbox_pass_data(struct sandbox *box, const struct buffer *data)
{
    return sandbox_pass(box, file_in_memory(data));
}

char *sandbox_reach(struct sandbox *box, const char *path)
{
    if (!box->switches)
        return strdup(path);
    launch_spec_add(&box->spec, &box->staged, path);
    return text_format(STAGING_DIR "/%zu", box->staged.count - 1);
}

bool sandbox_masks(const struct sandbox *box, const char *path)
{
    for (size_t i = 0; i < box->spec.masked.count; i++)
        if (path_below(path, box->spec.masked.items[i]))
            return true;
    return false;
}

void sandbox_add_note(char *notes, size_t size, const char *format, ...)
{
    autofree char *text = text_format_rest(format);
    autofree char *line = text ? text_escape(text) : NULL;
    size_t used = strlen(notes);
    if (line && !strstr(notes, line) && used + 2 < size)
        snprintf(notes + used, size - used, "%s\n", line);
}
