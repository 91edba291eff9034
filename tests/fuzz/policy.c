/* Any text gives a policy or an error with a position. A policy survives its snapshot. */
#include <string.h>

#include "base/text.h"
#include "policy/parse/loader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void judge_mounts(struct policy *policy, const char *profile)
{
    struct judge *judge = judge_new(policy, &(struct judge_settings){.profile = profile}, NULL);
    if (!judge)
        abort();
    for (size_t i = 0; i < policy->mount_count; i++) {
        struct explanation explanation;
        const struct policy_mount *mount = &policy->mounts[i];
        judge_explain(judge, mount->path, JUDGE_DIR, i % 2, &explanation);
        if (explanation.verdict.level == VERDICT_WRITE && mount->access != ACCESS_WRITE)
            abort();
    }
    judge_free(judge);
}

static void exercise(const struct policy *policy)
{
    autobuffer struct buffer first = {0}, second = {0};
    struct policy *copy = policy_snapshot(policy, &first) == 0
                              ? policy_restore(first.data, first.length, NULL)
                              : NULL;
    if (!copy || policy_snapshot(copy, &second) < 0 || first.length != second.length ||
        memcmp(first.data, second.data, first.length) != 0)
        abort();
    for (size_t i = 0; i < copy->profile_count && i < 4; i++)
        judge_mounts(copy, copy->profiles[i].name);
    policy_unref(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct loader loader;
    struct error err;
    if (loader_begin(&loader, "/usr/policy.yaml", "/nonexistent/state", &err) < 0)
        abort();
    loader.data->public.origin = loader.data->given;
    int result = policy_parse(&loader, "fuzz", (const char *)data, size, &err);
    if (result == 0) {
        protect_own_files(&loader);
        protect_link_targets(&loader, 0);
    }
    struct policy *policy = loader_end(&loader, result, &err);
    if (policy)
        exercise(policy);
    else if (!text_starts_with(err.message, "fuzz:"))
        abort();
    policy_unref(policy);
    return 0;
}
