/* Acquires that the daemon makes: on brokered pools, and on direct ones that must grow first or
 * whose slots are to form an assembly. */
#pragma once

#include "client/src/slots/take.h"

/* With `growth_only` it waits for no release, and a failure is no event; and on a direct pool it
 * gives E_PENDING once an absent daemon is no longer worth waiting for. */
int brokered_acquire(const struct wish *wish, poold_slot *out, bool growth_only);

/* Its steps, for those who wait elsewhere. */
void brokered_begin(const struct wish *wish, struct exchange *exchange, bool growth_only);
int brokered_adopt(const struct wish *wish, struct exchange *exchange, poold_slot *out);
/* Has the daemon undo an acquire whose reply will not be used. */
void brokered_cancel(const struct wish *wish, struct exchange *exchange, bool waits);

/* Call before looking in a ledger for what this client holds, which until then may include slots of
 * an acquire that it has cancelled. */
void brokered_await_cancels(poold_client *client);

/* Reads one element of a reply's "slots", whose pool is returned; NULL if it makes no sense. */
poold_pool *brokered_read_slot(poold_client *client, const msgpack_object *element,
                               poold_slot *out);
/* Notes that the slot has come into this client's hands. `held_as` is HELD_*, or 0 for a part. */
void brokered_enter(poold_pool *pool, const poold_slot *slot, unsigned held_as);
/* Tells the program of the damage that a reply lists. */
void brokered_notice_damage(poold_client *client, struct reader reply, uint16_t site);
