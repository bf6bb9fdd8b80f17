/* A client of the library, shared by the Python objects that came from it.
 *
 * The GIL guards every field. The library's client is used only between connection_enter() and
 * connection_leave(), and a pool is unmapped only when no call is in progress and no view points
 * into it: until then a close is only noted. */
#pragma once

#include <Python.h>
#include <poolclient.h>

#include "proto/base/list.h"

/* Runs a statement while other threads run Python. */
#define WITHOUT_GIL(statement)                            \
    do {                                                  \
        PyThreadState *saved_state = PyEval_SaveThread(); \
        statement;                                        \
        PyEval_RestoreThread(saved_state);                \
    } while (0)

struct connection {
    poold_client *client; /* NULL once disconnected */
    size_t references;
    size_t calls;
    unsigned generation; /* of the process that made it */
    bool is_closed;
    struct list slots; /* that are held */
    struct list views;
    struct list closed_pools;
    struct list in_process;
};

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
    poold_site *taken_at;
    poold_site *released_at;
    enum slot_state state;
    bool release_is_due;
    bool was_given_up; /* by the program, so that a further release is its mistake */
    bool was_received; /* so being collected is no leak */
    bool is_direct;
    bool is_read_only;
};

struct view {
    PyObject ob_base;
    struct slot *slot;
    struct list in_connection;
    poold_pool *pool;
    void *data;
    size_t size;
    bool is_read_only;
};

extern struct list connections;
/* Rises in each forked child. */
extern unsigned process_generation;

/* Each of these two gives a reference. The first returns 0, RAISED or the library's error. */
int connection_open(const poold_connect_options *options, struct connection **out);
struct connection *connection_hold(struct connection *connection);
/* Takes NULL. The last one disconnects. */
void connection_drop(struct connection *connection);

void connection_enter(struct connection *connection);
/* Carries out the closes that have become possible, which may change poold_last_error(). */
void connection_leave(struct connection *connection);
/* Within a call. False with an exception. */
bool connection_close_pool(struct connection *connection, poold_pool *pool);

static inline bool connection_is_inherited(const struct connection *connection)
{
    return connection->generation != process_generation;
}

void slot_mark_gone(struct slot *slot);
bool slot_is_held_here(const struct slot *slot);
/* Releases, as well as it can, each received slot and each whose release is due. */
void slots_release_finished(struct connection *connection);
/* The same before a disconnect, which ends the rest. */
void slots_end_all(struct connection *connection);
