#include <string.h>

#include "policy/credential.h"
#include "sidecar/exec/exec.h"

static bool is_named_by(const struct exec *exec, const char *name)
{
    const json_t *names = request_get(exec->request, "credentials");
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

static int choose(struct exec *exec, const struct policy_profile *profile, const char *name,
                  struct error *err)
{
    struct exec_secrets *secrets = &exec->secrets;
    const struct policy_credential *credential = credential_find(exec->policy, profile, name, err);
    if (!credential)
        return error_value(err->number);
    if (exec->nested && !run_has(exec->run, name))
        return error_code(err, "credential_forbidden", "run %s was not given the credential %s",
                          exec->run->name, name);
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->credentials[i] == credential)
            return 0;
    secrets->credentials[secrets->count++] = credential;
    return 0;
}

int exec_secrets_choose(struct exec *exec, const struct policy_profile *profile, struct error *err)
{
    exec->secrets.credentials = calloc(profile->credentials.count + 1, sizeof(void *));
    if (!exec->secrets.credentials)
        return out_of_memory(err);
    int result = 0;
    const json_t *names = request_get(exec->request, "credentials");
    for (size_t i = 0; result == 0 && i < json_array_size(names); i++)
        result = choose(exec, profile, json_string_value(json_array_get(names, i)), err);
    return result;
}

/* A value of several lines as a terminal shows it. */
static char *with_carriage_returns(const char *value)
{
    struct buffer shown = {0};
    for (; *value; value++)
        buffer_append(&shown, *value == '\n' ? "\r\n" : value, *value == '\n' ? 2 : 1);
    return buffer_steal(&shown);
}

void exec_secrets_read(void *exec)
{
    struct exec_secrets *secrets = &((struct exec *)exec)->secrets;
    struct launch_list *values = &secrets->values;
    values->items = calloc(2 * secrets->count + 1, sizeof(char *));
    error_fill_system(&secrets->failure, ENOMEM, "cannot read the credentials");
    for (size_t i = 0; i < secrets->count; i++) {
        char *value =
            values->items ? credential_read(secrets->credentials[i], &secrets->failure) : NULL;
        if (!value)
            return;
        values->items[values->count++] = value;
    }
    for (size_t i = 0; i < secrets->count; i++) {
        if (!strchr(values->items[i], '\n'))
            continue;
        char *shown = with_carriage_returns(values->items[i]);
        if (!shown)
            return;
        values->items[values->count++] = shown;
    }
    secrets->failure.number = 0;
}
