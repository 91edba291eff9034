#include "cli/box/progress.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

static bool shown;

void progress_show(const char *format, ...)
{
    if (!isatty(STDERR_FILENO))
        return;
    autofree char *line = text_format_rest(format);
    autofree char *safe = line ? text_escape(line) : NULL;
    /* With wrapping off, the terminal cuts the line itself, whatever its characters' widths. */
    fprintf(stderr, "\r\033[K\033[?7lsbxfs: %s\033[?7h", safe ? safe : "");
    shown = true;
}

void progress_clear(void)
{
    if (shown)
        fputs("\r\033[K", stderr);
    shown = false;
}

struct size_text progress_size(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    struct size_text out;
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= 1024;
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");
    else
        snprintf(out.text, sizeof out.text, "%.1f %s", value, units[unit]);
    return out;
}
