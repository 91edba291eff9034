#include "sidecar/exec/loopback.h"

#include <string.h>

#include "policy/parse/allow.h"
#include "sandbox/caller_variables.h"
#include "sidecar/exec/exec.h"

_Static_assert((int)EXEC_IN_FLIGHT_MAX <= (int)NETWORK_SLOTS,
               "each exec of a session needs a slot");

struct loopback {
    int namespace;
    json_t *rights; /* from describe_rights(); it holds keys, so it belongs in no log */
    bool is_taken[NETWORK_SLOTS];
    unsigned next_slot;
};

void loopback_make_spare(struct exec_loopback *loopback)
{
    int fd = launch_make_network(&loopback->failure);
    loopback->spare = fd < 0 ? -1 : fd;
}

/* Adds one right to a set, in which neither order nor repeats count. Takes over `value`. */
static bool add_right(json_t *rights, const char *kind, json_t *value)
{
    autojson json_t *pair = json_pack("[so]", kind, value);
    autofree char *name = pair ? json_dumps(pair, JSON_COMPACT) : NULL;
    return name && json_object_set_new(rights, name, json_true()) == 0;
}

static bool add_each(json_t *rights, const char *kind, struct policy_strings values)
{
    bool added = true;
    for (size_t i = 0; added && i < values.count; i++)
        added = add_right(rights, kind, grant_encode_path(values.items[i]));
    return added;
}

/* A command without a plain credential could listen where another sends it. */
static bool add_credentials(json_t *rights, const struct launch_list *credentials)
{
    bool added = true;
    for (size_t i = 0; added && i < launch_credential_count(credentials); i++) {
        const struct launch_credential each = launch_credential_at(credentials, i);
        const struct policy_via *via = &each.credential.via;
        if (each.value && !via->url)
            added = add_right(rights, "credential", grant_encode_path(each.value));
        else if (each.value && !launch_credential_is_replaced(credentials, i))
            added =
                add_right(rights, "via",
                          json_pack("[ooo]", grant_encode_path(via->url),
                                    grant_encode_path(via->header), grant_encode_path(each.value)));
    }
    return added;
}

static bool add_agent(json_t *rights, const struct launch_spec *spec)
{
    for (size_t i = 0; spec->ssh_agent != SSH_AGENT_NONE && i < spec->caller_variables.count; i++)
        if (text_starts_with(spec->caller_variables.items[i], SSH_AGENT_VARIABLE "="))
            return add_right(rights, "agent", grant_encode_path(spec->caller_variables.items[i]));
    return true;
}

static bool add_extras(json_t *rights, const struct grant *grant)
{
    bool added = true;
    for (size_t i = 0; added && i < grant->extra_count; i++)
        added = add_right(rights, access_name(grant->extras[i].access),
                          grant_encode_path(grant->extras[i].source));
    return added;
}

/*
 * All that one command could get from another in its namespace: by the ports that sbxfs serves
 * there, by posing as a server, or as a descriptor over an abstract socket. The hosts of the
 * profile, of the policy's presets and of the owner's answers are not in it, since a change to
 * those reaches every running command of the session.
 */
static json_t *describe_rights(const struct launch_spec *spec, const struct grant *grant)
{
    autojson json_t *rights = json_object();
    bool is_whole = add_right(rights, "network",
                              json_pack("[IbII]", (json_int_t)spec->network, grant->network.asks,
                                        (json_int_t)spec->uid, (json_int_t)spec->gid)) &&
                    add_each(rights, "host", grant->network.hosts) &&
                    add_each(rights, "preset", grant->presets) &&
                    add_each(rights, "publish", launch_list_strings(&spec->publish)) &&
                    add_each(rights, "socket", launch_list_strings(&spec->sockets)) &&
                    add_agent(rights, spec) && add_credentials(rights, &spec->credentials) &&
                    add_extras(rights, grant);
    return is_whole ? json_incref(rights) : NULL;
}

/* That of a background command which runs in the session. With NULL `rights`, any will do. */
static struct loopback *find(const struct session *session, const json_t *rights)
{
    for (const struct exec *each = execs; each; each = each->next) {
        struct loopback *shared = each->loopback.shared;
        if (each->session == session && each->background && each->launch_event && shared &&
            (!rights || json_equal(shared->rights, rights)))
            return shared;
    }
    return NULL;
}

static struct loopback *create(struct exec_loopback *own, json_t *rights, struct error *err)
{
    if (own->spare < 0) {
        *err = own->failure;
        return NULL;
    }
    struct loopback *shared = malloc(sizeof *shared);
    if (shared)
        *shared = (struct loopback){steal_fd(&own->spare), json_incref(rights)};
    else
        out_of_memory(err);
    return shared;
}

/* In turn, so that the processes which last had a slot's ports are long gone. */
static unsigned take_slot(struct loopback *shared)
{
    unsigned slot;
    do
        slot = shared->next_slot++ % NETWORK_SLOTS;
    while (shared->is_taken[slot]);
    shared->is_taken[slot] = true;
    return slot;
}

int loopback_join(struct exec *exec, struct launch_spec *spec, struct launch_io *io,
                  struct error *err)
{
    struct exec_loopback *own = &exec->loopback;
    if (spec->network == NETWORK_HOST || (!exec->background && !find(exec->session, NULL))) {
        close_fd(&own->spare);
        return 0;
    }
    autojson json_t *rights = describe_rights(spec, exec->job->plan.grant);
    if (!rights)
        return out_of_memory(err);
    struct loopback *shared = find(exec->session, rights);
    if (!shared && !exec->background)
        return 0;
    spec->shares_network = shared ? NETWORK_JOINED : NETWORK_FIRST;
    if (!shared && !(shared = create(own, rights, err)))
        return error_value(err->number);
    close_fd(&own->spare);
    own->shared = shared;
    spec->network_slot = own->slot = take_slot(shared);
    io->network = shared->namespace;
    return 0;
}

void loopback_leave(struct exec_loopback *loopback)
{
    close_fd(&loopback->spare);
    struct loopback *shared = steal_pointer(&loopback->shared);
    if (!shared)
        return;
    shared->is_taken[loopback->slot] = false;
    if (memchr(shared->is_taken, true, sizeof shared->is_taken))
        return;
    close(shared->namespace);
    json_decref(shared->rights);
    free(shared);
}
