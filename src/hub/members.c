#include "hub/members.h"

#include <string.h>
#include <utlist.h>

#include "hub/channel.h"
#include "hub/epoch.h"
#include "hub/events.h"

static struct hub_member *find(struct hub_member *table, const char *name)
{
    struct hub_member *member;
    HASH_FIND_STR(table, name, member);
    return member;
}

struct hub_runner *members_find_runner(const struct hub *hub, const char *name)
{
    return (struct hub_runner *)find(hub->runners, name);
}

struct hub_client *members_find_client(const struct hub *hub, const char *name)
{
    return (struct hub_client *)find(hub->clients, name);
}

struct hub_client *members_find_client_by_token(const struct hub *hub,
                                                const struct sha256_digest *offered)
{
    struct hub_client *found = NULL;
    HUB_EACH (struct hub_client, client, hub->clients)
        if (token_matches(offered, &client->member.token))
            found = client;
    return found;
}

static int add(struct hub *hub, const struct member_record *record)
{
    struct hub_member **table = record->is_runner ? &hub->runners : &hub->clients;
    struct hub_member *member =
        calloc(1, record->is_runner ? sizeof(struct hub_runner) : sizeof(struct hub_client));
    if (!member)
        return -ENOMEM;
    *member = (struct hub_member){
        .hub = hub, .stored = true, .revoked = record->revoked, .token = record->token};
    snprintf(member->name, sizeof member->name, "%s", record->name);
    HASH_ADD_STR(*table, name, member);
    if (!member->hh.tbl) {
        free(member);
        return -ENOMEM;
    }
    member->grant = json_incref(record->grant);
    if (record->is_runner) {
        struct hub_runner *runner = (struct hub_runner *)member;
        snprintf(runner->instance, sizeof runner->instance, "%s", record->instance);
        runner->epoch = record->epoch;
    }
    return 0;
}

static bool has_lost_anything(json_t *before, const json_t *after)
{
    const char *key;
    json_t *list;
    json_object_foreach (before, key, list)
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!members_list_covers(json_object_get(after, key),
                                     json_string_value(json_array_get(list, i))))
                return true;
    return false;
}

static void end_work_of(struct hub_client *client, bool narrowed)
{
    HUB_EACH (struct hub_runner, runner, client->member.hub->runners) {
        queue_withdraw(runner, client, narrowed);
        if (narrowed)
            channel_close_all(runner, client, "the client's grant changed");
    }
}

static int update(void *context, const struct member_record *record)
{
    struct hub *hub = context;
    struct hub_member *member = find(record->is_runner ? hub->runners : hub->clients, record->name);
    if (!member)
        return add(hub, record);
    member->stored = true;
    bool token_changed =
        record->revoked != member->revoked || strcmp(record->token.hex, member->token.hex) != 0;
    if (!token_changed && json_equal(member->grant, record->grant))
        return 0;
    bool narrowed = token_changed || has_lost_anything(member->grant, record->grant);
    json_decref(member->grant);
    member->grant = json_incref(record->grant);
    member->revoked = record->revoked;
    member->token = record->token;
    if (record->is_runner) {
        epoch_go_offline((struct hub_runner *)member);
        return 0;
    }
    end_work_of((struct hub_client *)member, narrowed);
    if (token_changed)
        events_free((struct hub_client *)member);
    return 0;
}

static int read_members(struct hub *hub, struct error *err)
{
    HUB_EACH (struct hub_runner, runner, hub->runners)
        runner->member.stored = false;
    int result = hub_store_members(hub->store, NULL, update, hub, err);
    if (result < 0)
        return result;
    struct hub_member *member, *next;
    HASH_ITER (hh, hub->runners, member, next) {
        if (member->stored)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds the member */
        HASH_DEL(hub->runners, member);
        epoch_go_offline((struct hub_runner *)member);
        LL_PREPEND2(hub->removed, member, next_removed);
    }
    return 0;
}

int members_refresh(struct hub *hub, struct error *err)
{
    if (!hub->clients && add(hub, &(struct member_record){.name = HUB_OWNER}) < 0)
        return error_system(err, ENOMEM, "cannot read the hub's members");
    int result = hub_store_changed(hub->store, err);
    if (result > 0 || (result == 0 && hub->members_stale))
        result = read_members(hub, err);
    hub->members_stale = result < 0;
    return result;
}

static void free_member(struct hub_member *member)
{
    json_decref(member->grant);
    free(member);
}

static void free_table(struct hub_member **table)
{
    HASH_DRAIN (member, *table)
        free_member(member);
}

void members_free(struct hub *hub)
{
    HUB_EACH (struct hub_runner, runner, hub->runners)
        epoch_go_offline(runner);
    HUB_EACH (struct hub_client, client, hub->clients) {
        events_free(client);
        json_decref(client->tombstones);
    }
    free_table(&hub->runners);
    free_table(&hub->clients);
    struct hub_member *member, *next;
    LL_FOREACH_SAFE2(hub->removed, member, next, next_removed)
    free_member(member);
}
