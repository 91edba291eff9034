#include "cli/run/denials.h"

#include "base/error.h"
#include "ipc/denial.h"

static void print_line(void *context UNUSED, const char *line)
{
    report("%s", line);
}

void denials_report(const json_t *result, const char *session)
{
    json_int_t more = denial_print_all(result, print_line, NULL);
    if (more > 0)
        report("and %lld more denial%s; see sbxfs log --denied -s %s", more, more == 1 ? "" : "s",
               session);
}
