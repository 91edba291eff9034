#include <string.h>

#include "policy/credential.h"
#include "sidecar/exec/exec.h"

static bool is_named_by(const struct exec *exec, const char *name)
{
    const json_t *names = exec->credential_names;
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

/*
 * A run has what its execs were given, or, if `sbxfs run` made it, all that the profile lists. An
 * exec from inside it gets no more: else a command could take what its own caller withheld.
 */
static bool run_has(const struct run *run, const char *name)
{
    for (const struct exec *each = execs; each; each = each->next)
        if (each->run == run && each->job && is_named_by(each, name))
            return true;
    return run_has_cli_job(run);
}

/* What `sbxfs run` gave its command under that name; without a value if it gave nothing. */
static struct launch_credential given_to_run(const struct exec *exec, const char *name)
{
    const struct launch_list *list = exec->nested ? &exec->run->credentials : NULL;
    for (size_t i = list ? launch_credential_count(list) : 0; i-- > 0;) {
        const struct launch_credential each = launch_credential_at(list, i);
        if (each.value && strcmp(each.credential.name, name) == 0)
            return each;
    }
    return (struct launch_credential){0};
}

static void add(struct exec_secrets *secrets, struct exec_secret secret)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (credential_equal(&secrets->chosen[i].credential, &secret.credential))
            return;
    secrets->chosen[secrets->count++] = secret;
}

static bool policy_defines(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->credential_count; i++)
        if (strcmp(policy->credentials[i].name, name) == 0)
            return true;
    return false;
}

static int choose(struct exec *exec, const struct policy_profile *profile, const char *name,
                  struct error *err)
{
    const struct launch_credential given = given_to_run(exec, name);
    if (given.value && (given.credential.via.url || !policy_defines(exec->policy, name))) {
        add(&exec->secrets, (struct exec_secret){given.credential, given.value});
        return 0;
    }
    const struct policy_credential *credential = credential_find(exec->policy, profile, name, err);
    if (!credential)
        return error_value(err->number);
    if (exec->nested && !run_has(exec->run, name))
        return error_code(err, "credential_forbidden", "run %s was not given the credential %s",
                          exec->run->name, name);
    /* A file is read at each use. A variable is that of the run's caller, not the sidecar's. */
    bool is_known =
        given.value && credential->from_env && credential_equal(credential, &given.credential);
    add(&exec->secrets, (struct exec_secret){*credential, is_known ? given.value : NULL, true});
    return 0;
}

int exec_secrets_choose(struct exec *exec, const struct policy_profile *profile, struct error *err)
{
    const struct launch_list *given = exec->nested ? &exec->run->credentials : NULL;
    size_t given_count = given ? launch_credential_count(given) : 0;
    exec->secrets.chosen =
        calloc(profile->credentials.count + given_count + 1, sizeof *exec->secrets.chosen);
    if (!exec->secrets.chosen)
        return out_of_memory(err);
    /* These show the exec no value, and the run can use them anyway. */
    for (size_t i = 0; i < given_count; i++) {
        const struct launch_credential each = launch_credential_at(given, i);
        if (each.value && each.credential.via.url && !launch_credential_is_replaced(given, i))
            add(&exec->secrets, (struct exec_secret){each.credential, each.value});
    }
    int result = 0;
    const json_t *names = exec->credential_names;
    for (size_t i = 0; result == 0 && i < json_array_size(names); i++)
        result = choose(exec, profile, json_string_value(json_array_get(names, i)), err);
    return result;
}

int exec_secrets_check_again(const struct exec *exec, const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < exec->secrets.count; i++) {
        const struct policy_credential *old = &exec->secrets.chosen[i].credential;
        if (!exec->secrets.chosen[i].from_policy)
            continue;
        const struct policy_credential *now =
            credential_find(plan->policy, plan->profile, old->name, err);
        if (!now)
            return error_value(err->number);
        if (!credential_equal(now, old))
            return error_code(err, "session_not_ready",
                              "the policy has just changed credential %s; send the request again",
                              old->name);
    }
    return 0;
}

/* A value of several lines as a terminal shows it. */
static char *with_carriage_returns(const char *value)
{
    struct buffer shown = {0};
    for (; *value; value++)
        buffer_append(&shown, *value == '\n' ? "\r\n" : value, *value == '\n' ? 2 : 1);
    return buffer_steal(&shown);
}

static int read_secret(struct exec_secrets *secrets, struct exec_secret *secret)
{
    secret->value = secret->known ? strdup(secret->known)
                                  : credential_read(&secret->credential, &secrets->failure);
    if (!secret->value)
        return -EIO;
    /* To mask a key that the command lacks would only tell it when it has guessed a part. */
    if (secret->credential.via.url)
        return 0;
    struct launch_spec spec = {0};
    launch_spec_add(&spec, &secrets->masked, secret->value);
    if (strchr(secret->value, '\n')) {
        autofree char *shown = with_carriage_returns(secret->value);
        launch_spec_add(&spec, &secrets->masked, shown);
    }
    return spec.failed ? -ENOMEM : 0;
}

void exec_secrets_read(struct exec_secrets *secrets)
{
    error_fill_system(&secrets->failure, ENOMEM, "cannot read the credentials");
    for (size_t i = 0; i < secrets->count; i++)
        if (read_secret(secrets, &secrets->chosen[i]) < 0)
            return;
    secrets->failure.number = 0;
}

int exec_secrets_give(const struct exec *exec, struct launch_spec *spec, struct error *err)
{
    const struct launch_list *given = &exec->run->credentials;
    for (size_t i = 0; i < launch_credential_count(given); i++) {
        const struct launch_credential each = launch_credential_at(given, i);
        launch_spec_withhold_credential(spec, &each.credential);
    }
    int result = 0;
    for (size_t i = 0; result == 0 && i < exec->secrets.count; i++)
        result = launch_spec_add_credential(spec, &exec->secrets.chosen[i].credential,
                                            exec->secrets.chosen[i].value, err);
    return result;
}

void exec_secrets_free(struct exec_secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        free(secrets->chosen[i].value);
    free(secrets->chosen);
    launch_list_clear(&secrets->masked);
}
