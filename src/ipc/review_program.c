#include "ipc/review_program.h"

#include <string.h>

#include "base/path.h"
#include "base/program.h"
#include "base/spawn.h"

void draft_recover(const char *workspace)
{
    autofree char *journal = path_join(workspace, DRAFT_JOURNAL);
    if (!journal || access(journal, F_OK) < 0)
        return;
    struct error err;
    autofree char *program = program_find(DRAFT_REVIEW_PROGRAM, &err);
    if (!program) {
        report("%s", err.message);
        return;
    }
    char *argv[] = {program, "recover", (char *)workspace, NULL};
    pid_t child = spawn_start(&(struct spawn){argv});
    if (child < 0)
        report("cannot start %s: %s", program, strerror(-child));
    else
        spawn_wait(child, 0);
}
