#include "client/python/src/connection.h"

#include <stdlib.h>
#include <string.h>

#include "client/python/src/errors.h"
#include "client/python/src/signals.h"

struct closed_pool {
    struct list in_connection;
    poold_pool *pool;
};

struct list connections = LIST_INIT(connections);
unsigned process_generation;

void slot_mark_gone(struct slot *slot)
{
    slot->state = SLOT_IS_GONE;
    slot->release_is_due = false;
    list_remove(&slot->in_connection);
}

bool slot_is_held_here(const struct slot *slot)
{
    return slot->state == SLOT_IS_HELD && !connection_is_inherited(slot->connection);
}

void slots_release_finished(struct connection *connection)
{
    list_for_each(struct slot, slot, &connection->slots, in_connection) {
        if (!slot_is_held_here(slot) || !(slot->was_received || slot->release_is_due))
            continue;
        slot_mark_gone(slot);
        poold_release_at(connection->client, slot->raw.handle, slot->released_at);
    }
}

static void disconnect(struct connection *connection)
{
    assert(list_is_empty(&connection->views));
    slots_release_finished(connection);
    list_for_each(struct slot, slot, &connection->slots, in_connection)
        slot_mark_gone(slot);
    list_for_each(struct closed_pool, closed, &connection->closed_pools, in_connection)
        free(closed);
    list_init(&connection->closed_pools);
    poold_disconnect(connection->client);
    connection->client = NULL;
}

int connection_open(const poold_connect_options *options, struct connection **out)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        PyErr_NoMemory();
        return RAISED;
    }
    connection->references = 1;
    connection->generation = process_generation;
    list_init(&connection->slots);
    list_init(&connection->views);
    list_init(&connection->closed_pools);
    list_append(&connections, &connection->in_process);

    int error = WITHOUT_GIL(poold_connect_with(options, &connection->client));
    if (error || (error = poold_on_wait(connection->client, signals_check, NULL)))
        connection_drop(connection);
    else
        *out = connection;
    return error;
}

struct connection *connection_hold(struct connection *connection)
{
    connection->references++;
    return connection;
}

void connection_drop(struct connection *connection)
{
    if (!connection || --connection->references)
        return;
    disconnect(connection);
    list_remove(&connection->in_process);
    free(connection);
}

void connection_enter(struct connection *connection)
{
    connection_hold(connection)->calls++;
}

static bool pool_is_in_use(struct connection *connection, const poold_pool *pool)
{
    list_for_each(struct slot, slot, &connection->slots, in_connection)
        if (slot->pool == pool)
            return true;
    list_for_each(struct view, view, &connection->views, in_connection)
        if (view->pool == pool)
            return true;
    return false;
}

static void close_pools(struct connection *connection)
{
    list_for_each(struct closed_pool, closed, &connection->closed_pools, in_connection) {
        if (!connection->calls && pool_is_in_use(connection, closed->pool))
            continue;
        if (connection->calls || poold_close(closed->pool) == POOLD_E_BUSY)
            poold_close_later(closed->pool, false);
        list_remove(&closed->in_connection);
        free(closed);
    }
}

void connection_leave(struct connection *connection)
{
    if (--connection->calls == 0 && connection->client) {
        if (connection->is_closed && list_is_empty(&connection->views))
            disconnect(connection);
        else if (!list_is_empty(&connection->closed_pools))
            close_pools(connection);
    } else if (connection->channel_calls && !list_is_empty(&connection->closed_pools)) {
        close_pools(connection);
    }
    connection_drop(connection);
}

bool connection_close_pool(struct connection *connection, poold_pool *pool)
{
    struct closed_pool *closed = malloc(sizeof *closed);
    if (!closed)
        return PyErr_NoMemory();
    closed->pool = pool;
    list_append(&connection->closed_pools, &closed->in_connection);
    return true;
}
