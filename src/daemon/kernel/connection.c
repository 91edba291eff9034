#include "daemon/kernel/connection.h"

#include <utlist.h>

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection *listed;
static size_t listed_count;

struct connection *connection_ref(struct connection *connection)
{
    connection->references++;
    return connection;
}

void connection_unref(struct connection *connection)
{
    if (--connection->references == 0)
        connection->destroy(connection);
}

void connection_enlist(struct connection *connection)
{
    HOLD(&list_lock);
    connection_ref(connection);
    LL_PREPEND(listed, connection);
    listed_count++;
}

void connection_unlist(struct connection *connection)
{
    HOLD(&list_lock);
    if (listed)
        LL_DELETE(listed, connection);
    listed_count--;
    /* A request that is still under way must not count it again. */
    connection->session->draft_connections -= atomic_exchange(&connection->knows_draft, true);
    connection->references--;
}

bool connection_meet_draft(struct connection *connection)
{
    return !connection->knows_draft && !atomic_exchange(&connection->knows_draft, true) &&
           connection->session->draft_connections++ > 0;
}

struct connections connection_list(const struct session *session)
{
    HOLD(&list_lock);
    struct connections list = {calloc(listed_count + 1, sizeof(struct connection *))};
    list.failed = !list.items;
    for (struct connection *each = listed; list.items && each; each = each->next)
        if (!session || each->session == session)
            list.items[list.count++] = connection_ref(each);
    return list;
}

void connections_free(struct connections *list)
{
    for (size_t i = 0; i < list->count; i++)
        connection_unref(list->items[i]);
    free(list->items);
}

void connection_note_interrupt(struct connection *connection, uint64_t unique)
{
    HOLD_CONNECTION(connection);
    connection->interrupts[connection->interrupt_count++ % CONNECTION_INTERRUPTS] = unique;
}

bool connection_was_interrupted(struct connection *connection, uint64_t unique)
{
    HOLD_CONNECTION(connection);
    for (size_t i = 0; i < CONNECTION_INTERRUPTS; i++)
        if (connection->interrupts[i] == unique)
            return true;
    return connection->ending;
}
