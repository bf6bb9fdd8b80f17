/* Handing a slot on, by a send, an offer or a share. No view may be alive, apart from loans. */
#pragma once

#include "client/python/src/slot.h"

/* HELD -> MOVING, and begins a call. `message` becomes the slot with the `size` and `tag` arguments
 * applied, either of which may be NULL. Returns false with an exception. */
bool slot_begin_move(struct slot *slot, const char *verb, PyObject *size, PyObject *tag,
                     poold_slot *message);
/* Raises `error`, if any, and ends the call. With `stays`, success leaves the slot HELD. */
void slot_end_move(struct slot *slot, int error, bool stays);
/* The same, where the error has been raised already. */
void slot_settle_move(struct slot *slot, int error, bool stays);
