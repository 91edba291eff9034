#include "cli/run/finding.h"

#include <stdio.h>

#include "base/text.h"

struct finding found(enum state state, const char *fix, const char *format, ...)
{
    struct finding finding = {.state = state};
    snprintf(finding.fix, sizeof finding.fix, "%s", fix ?: "");
    autofree char *detail = text_format_rest(format);
    snprintf(finding.detail, sizeof finding.detail, "%s", detail ?: "out of memory");
    return finding;
}

struct finding with_setting(const struct container_setting *setting, struct finding finding)
{
    finding.setting = setting;
    return finding;
}
