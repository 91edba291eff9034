#include "sandbox/tool.h"

#include <poll.h>
#include <string.h>

#include "base/file.h"
#include "base/program.h"
#include "sandbox/launch.h"
#include "sandbox/plan.h"

enum {
    OUTPUT_MAX = 1 << 30
};

static void fill_spec(const struct tool *tool, const char *program, struct launch_spec *spec)
{
    plan_fill_spec(&(struct plan){tool->policy, tool->profile, tool->workspace}, spec);
    free(steal_pointer(&spec->workspace));
    launch_list_clear(&spec->mounts);
    spec->network = NETWORK_NONE;
    spec->disk = 0;
    launch_spec_add(spec, &spec->lent, tool->readable);
    launch_spec_add(spec, &spec->lent, program);
    launch_spec_set(spec, &spec->cwd, "/");
    launch_spec_add(spec, &spec->argv, program);
    launch_spec_add(spec, &spec->argv, TOOL_FOLDER);
}

int tool_run(const struct tool *tool, const struct buffer *input, struct buffer *output,
             struct error *err)
{
    autofree char *program = program_find(tool->program, err);
    if (!program)
        return -ENOENT;
    const struct buffer empty = {0};
    autoclose int in = file_in_memory(input), out = file_in_memory(&empty);
    autoclose int errors = file_in_memory(&empty);
    if (in < 0 || out < 0 || errors < 0)
        return error_system(err, in < 0 ? in : out < 0 ? out : errors, "cannot run %s", program);
    autospec struct launch_spec spec = {0};
    fill_spec(tool, program, &spec);
    struct launch *launch =
        launch_start(&spec, &(struct launch_io){{in, out, errors}, .for_owner = true}, err);
    if (!launch)
        return error_value(err->number);
    struct launch_event event = {0};
    while (event.type != LAUNCH_ENDED) {
        if (!launch_next(launch, &event))
            poll(&(struct pollfd){launch_fd(launch), POLLIN}, 1, -1);
    }
    launch_free(launch);
    if (event.outcome == LAUNCH_EXITED && event.exit_code == 0) {
        int result = file_read_from_start(out, OUTPUT_MAX, output);
        return result < 0 ? error_system(err, result, "cannot read what %s prints", program) : 0;
    }
    autobuffer struct buffer text = {0};
    const char *cause = *event.message                      ? event.message
                        : event.outcome == LAUNCH_TIMED_OUT ? "the profile's timeout passed"
                        : file_read_from_start(errors, OUTPUT_MAX, &text) == 0 && text.length
                            ? text.data
                            : "it was killed";
    return error_set(err, EIO, "%s failed in its sandbox: %.*s", tool->program,
                     (int)strcspn(cause, "\n"), cause);
}
