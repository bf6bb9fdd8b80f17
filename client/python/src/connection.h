/* A client of the library, which the Python objects that came from it share; and the slots and
 * views that keep its pools mapped.
 *
 * The GIL, or lock.h, guards every field. The library's client is used only in a *call*, between
 * connection_enter() and connection_leave(). A pool is unmapped only when no call is in progress
 * and no view points into it, so a close may take effect later. */
#pragma once

#include <poolclient.h>

#include "client/python/src/lock.h"
#include "proto/base/list.h"

/* Makes a call of the library while other threads run Python, and yields its result. */
#define WITHOUT_GIL(call)                                 \
    __extension__({                                       \
        PyThreadState *saved_state = PyEval_SaveThread(); \
        int call_result = (call);                         \
        PyEval_RestoreThread(saved_state);                \
        call_result;                                      \
    })

struct connection {
    poold_client *client; /* NULL once disconnected */
    size_t references;
    size_t calls;
    size_t channel_calls; /* of those, the sends and receives, which may never end */
    unsigned generation;  /* of the process that made it */
    bool is_closed;
    struct list slots; /* those that are still held */
    struct list views;
    struct list closed_pools;
    struct list in_process;
};

/* slot.h has the transitions. */
enum slot_state {
    SLOT_IS_HELD,
    SLOT_IS_MOVING,
    SLOT_IS_GONE,
};

struct slot {
    PyObject ob_base;
    struct connection *connection;
    struct list in_connection;
    poold_slot raw;
    poold_pool *pool;
    size_t capacity;
    size_t views;
    PyObject *loans; /* a list for loan.c, or NULL */
    poold_site *taken_at;
    poold_site *released_at;
    enum slot_state state;
    bool release_is_due;
    bool was_given_up; /* by the program, so a further release is a double one */
    bool was_received; /* so it is no leak if the collector frees it */
    bool is_direct;
    bool is_read_only;
};

struct view {
    PyObject ob_base;
    struct slot *slot;
    struct list in_connection;
    poold_pool *pool;
    poold_site *made_at;
    void *data;
    size_t size;
    bool is_read_only;
};

extern struct list connections;
/* Rises in each forked child. */
extern unsigned process_generation;

/* These two each add a reference. The first returns 0, RAISED or the library's error. */
int connection_open(const poold_connect_options *options, struct connection **out);
struct connection *connection_hold(struct connection *connection);
/* Takes NULL. Dropping the last reference disconnects. */
void connection_drop(struct connection *connection);

void connection_enter(struct connection *connection);
/* Carries out the closes that have become possible, which may change poold_last_error(). */
void connection_leave(struct connection *connection);
/* Call within a call. Closes the pool once it is unused. Returns false with an exception. */
bool connection_close_pool(struct connection *connection, poold_pool *pool);

static inline bool connection_is_inherited(const struct connection *connection)
{
    return connection->generation != process_generation;
}

void slot_mark_gone(struct slot *slot);
bool slot_is_held_here(const struct slot *slot);
/* Releases each received slot and each whose release is due, and ignores errors. */
void slots_release_finished(struct connection *connection);
