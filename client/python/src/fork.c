#include "client/python/src/fork.h"

#include <stdlib.h>

/* A pool that children are to keep, or that this process has kept. */
struct kept {
    struct list link;
    struct connection *connection; /* before the fork it is in a call, so the pool stays mapped */
    poold_mapping mapping;
    size_t views; /* after it */
};

static struct list to_keep = LIST_INIT(to_keep);
static struct list inherited = LIST_INIT(inherited);
/* Other hooks run between ours and the fork, and so may other threads. */
static unsigned forks_in_progress;

static struct kept *find(struct list *list, const struct view *view)
{
    list_for_each(struct kept, kept, list, link)
        if ((uintptr_t)view->data - (uintptr_t)kept->mapping.start < kept->mapping.length)
            return kept;
    return NULL;
}

void fork_note_view(const struct view *view)
{
    struct connection *connection = view->slot->connection;
    if (!forks_in_progress || connection_is_inherited(connection) || find(&to_keep, view))
        return;
    poold_mapping mapping;
    if (poold_fork_keep(connection->client, view->data, &mapping) != 0)
        return;
    struct kept *kept = malloc(sizeof *kept);
    if (!kept) /* children then keep the pool for good, which is safe */
        return;
    *kept = (struct kept){.connection = connection, .mapping = mapping};
    connection_enter(connection);
    list_append(&to_keep, &kept->link);
}

static void unmap(struct kept *kept)
{
    poold_fork_unmap(&kept->mapping);
    list_remove(&kept->link);
    free(kept);
}

void fork_forget_view(const struct view *view)
{
    struct kept *kept = find(&inherited, view);
    if (kept && --kept->views == 0)
        unmap(kept);
}

PyObject *fork_before(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    forks_in_progress++;
    list_for_each(struct connection, connection, &connections, in_process)
        list_for_each(struct view, view, &connection->views, in_connection)
            fork_note_view(view);
    Py_RETURN_NONE;
}

PyObject *fork_in_parent(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!forks_in_progress || --forks_in_progress)
        Py_RETURN_NONE;
    list_for_each(struct kept, kept, &to_keep, link) {
        poold_fork_omit(kept->connection->client, kept->mapping.start);
        connection_leave(kept->connection);
        free(kept);
    }
    list_init(&to_keep);
    Py_RETURN_NONE;
}

static void inherit(struct kept *kept)
{
    struct connection *connection = kept->connection;
    list_remove(&kept->link);
    list_append(&inherited, &kept->link);
    list_for_each(struct view, view, &connection->views, in_connection)
        kept->views += find(&inherited, view) == kept;
    if (!kept->views)
        unmap(kept);
    connection_leave(connection);
}

PyObject *fork_in_child(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    forks_in_progress = 0;
    list_for_each(struct kept, kept, &to_keep, link)
        if (connection_is_inherited(kept->connection))
            inherit(kept);
    Py_RETURN_NONE;
}
