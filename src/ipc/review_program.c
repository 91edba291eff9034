#include "ipc/review_program.h"

#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/path.h"
#include "base/program.h"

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
    pid_t child;
    int number = posix_spawn(&child, program, NULL, NULL, argv, environ);
    if (number == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    else
        report("cannot start %s: %s", program, strerror(number));
}
