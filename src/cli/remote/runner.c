#include "runner/runner.h"

#include <string.h>

#include "cli/remote/remote.h"
#include "runner/probe.h"

int remote_runner(const struct arguments *args)
{
    const char *file = arguments_get(args, "config"), *policy = arguments_get(args, "policy");
    const char *check = arguments_get(args, "check");
    if (!file)
        return command_usage_error(args, "runner needs -c CONFIG, which sbxfs hub enrol writes");
    if (check && strcmp(check, "live") != 0 && strcmp(check, "ready") != 0)
        return command_usage_error(args, "--check takes live or ready");
    AUTO(runner_config_clear) struct runner_config config = {0};
    autoworkspace struct workspace workspace = {0};
    struct error err;
    if (runner_config_load(&config, file, &err) < 0)
        return command_fail(&err);
    if (check)
        return probe_ask(config.id, strcmp(check, "ready") == 0, &err) < 0 ? command_fail(&err) : 0;
    if (workspace_locate(&workspace, policy ? policy : config.policy, NULL, &err) < 0 ||
        runner_serve(&config, &workspace, &err) < 0)
        return command_fail(&err);
    return 0;
}
