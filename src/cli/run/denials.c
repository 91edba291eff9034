#include "cli/run/denials.h"

#include "base/error.h"

enum {
    DENIALS_SHOWN = 10
};

void denials_report(const json_t *result, const char *session)
{
    const json_t *denials = json_object_get(result, "denials");
    json_int_t more = json_get_integer(result, "more_denials");
    for (size_t i = 0; i < json_array_size(denials); i++) {
        const char *action, *path, *reason;
        if (i < DENIALS_SHOWN && json_unpack(json_array_get(denials, i), "{ss ss ss}", "action",
                                             &action, "path", &path, "reason", &reason) == 0)
            report("%s %s: %s", action, path, reason);
        else
            more++;
    }
    if (more > 0)
        report("and %lld more denial%s; see sbxfs log --denied -s %s", more, more == 1 ? "" : "s",
               session);
}
