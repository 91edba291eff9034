#include "runner/runner.h"

#include "cli/remote/remote.h"

int remote_runner(const struct arguments *args)
{
    const char *file = arguments_get(args, "config"), *policy = arguments_get(args, "policy");
    if (!file)
        return command_usage_error(args, "runner needs -c CONFIG, which sbxfs hub enrol writes");
    AUTO(runner_config_clear) struct runner_config config = {0};
    autoworkspace struct workspace workspace = {0};
    struct error err;
    if (runner_config_load(&config, file, &err) < 0 ||
        workspace_locate(&workspace, policy ? policy : config.policy, NULL, &err) < 0 ||
        runner_serve(&config, &workspace, &err) < 0)
        return command_fail(&err);
    return 0;
}
