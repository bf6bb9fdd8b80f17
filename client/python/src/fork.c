#include "client/python/src/fork.h"

#include <stdlib.h>

/* A pool that children are to inherit, or that this process has inherited. */
struct inherited_pool {
    struct list link;
    struct connection *connection; /* is in a call until the fork, so the pool stays mapped */
    poold_mapping mapping;
    size_t views; /* counted in the child */
};

static struct list to_inherit = LIST_INIT(to_inherit);
static struct list inherited = LIST_INIT(inherited);
/* Other hooks, and other threads, may make views between our first hook and the fork. */
static unsigned forks_in_progress;

static struct inherited_pool *find(struct list *list, const struct view *view)
{
    list_for_each(struct inherited_pool, pool, list, link)
        if ((uintptr_t)view->data - (uintptr_t)pool->mapping.start < pool->mapping.length)
            return pool;
    return NULL;
}

void fork_add_view(const struct view *view)
{
    struct connection *connection = view->slot->connection;
    if (!forks_in_progress || connection_is_inherited(connection) || find(&to_inherit, view))
        return;
    poold_mapping mapping;
    if (poold_fork_keep(connection->client, view->data, &mapping) != 0)
        return;
    struct inherited_pool *pool = malloc(sizeof *pool);
    if (!pool) /* children then have the pool for good, which is safe */
        return;
    *pool = (struct inherited_pool){.connection = connection, .mapping = mapping};
    connection_enter(connection);
    list_append(&to_inherit, &pool->link);
}

static void unmap(struct inherited_pool *pool)
{
    poold_fork_unmap(&pool->mapping);
    list_remove(&pool->link);
    free(pool);
}

void fork_remove_view(const struct view *view)
{
    struct inherited_pool *pool = find(&inherited, view);
    if (pool && --pool->views == 0)
        unmap(pool);
}

PyObject *fork_before(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    forks_in_progress++;
    list_for_each(struct connection, connection, &connections, in_process)
        list_for_each(struct view, view, &connection->views, in_connection)
            fork_add_view(view);
    Py_RETURN_NONE;
}

PyObject *fork_in_parent(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!forks_in_progress || --forks_in_progress)
        Py_RETURN_NONE;
    list_for_each(struct inherited_pool, pool, &to_inherit, link) {
        poold_fork_omit(pool->connection->client, pool->mapping.start);
        connection_leave(pool->connection);
        free(pool);
    }
    list_init(&to_inherit);
    Py_RETURN_NONE;
}

static void inherit(struct inherited_pool *pool)
{
    struct connection *connection = pool->connection;
    list_remove(&pool->link);
    list_append(&inherited, &pool->link);
    list_for_each(struct view, view, &connection->views, in_connection)
        pool->views += find(&inherited, view) == pool;
    if (!pool->views)
        unmap(pool);
    connection_leave(connection);
}

PyObject *fork_in_child(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    forks_in_progress = 0;
    list_for_each(struct inherited_pool, pool, &to_inherit, link)
        if (connection_is_inherited(pool->connection))
            inherit(pool);
    Py_RETURN_NONE;
}
