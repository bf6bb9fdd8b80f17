/* The life of a slot that Python holds.
 *
 *   HELD -> GONE               released, or its client has disconnected
 *   HELD -> MOVING -> GONE     offered or sent; back to HELD if that fails, or if it was shared
 *
 * Its bytes are reached only through views. A view is made only of a HELD slot, and the slot leaves
 * that state only when it has none: a release waits for the last view, and move.h refuses. */
#pragma once

#include "client/python/src/connection.h"

/* The extension's type, and the package's subclass of it, which slots are instances of. */
extern PyTypeObject *slot_type, *slot_class;

/* Call within a call, with the result of an acquire, a claim or a receive. Raises `error`, or wraps
 * the slot. If that fails, it releases the slot. */
PyObject *slot_new(int error, struct connection *connection, const poold_slot *raw,
                   poold_site *site, bool was_received);
/* Returns false with an exception, unless the program may use the slot. */
bool slot_check(const struct slot *slot);
/* Call when a view has ended: carries out a release that was waiting for it. Never raises. */
void slot_release_if_due(struct slot *slot);

/* Takes a HELD slot from the program. True if it is now GONE, for the caller to release; false if
 * its release has to wait. */
bool slot_give_up(struct slot *slot, poold_site *site);

/* Raises `error`, and marks the slot as GONE if it says that the client no longer has it. */
void slot_fail(struct slot *slot, int error);

PyObject *slot_release(struct slot *slot, poold_site *site);
PyObject *slot_release_if_held(struct slot *slot, poold_site *site);
void slot_dealloc(struct slot *slot);
