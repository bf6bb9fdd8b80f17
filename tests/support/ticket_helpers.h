/* These add to the "frames" fixture, for tests of tickets and sharing. */
#pragma once

#include "tests/support/pool_helpers.h"

/* Acquires a slot, fills it with `fill`, and offers all of it. */
poold_handle ticket_offer(struct user user, int fill);
/* Claims a ticket that must be on offer. */
poold_slot ticket_claim(poold_client *client, poold_handle ticket);
/* Returns request arguments that name a ticket. */
json_t *ticket_named(poold_handle ticket);
/* Requires that the states of "frames" add up, and that these many slots are in `state`. */
#define assert_frames_state(daemon, state, count) \
    assert_int_at(ticket_stats(daemon), "states." state, count)
json_t *ticket_stats(const struct daemon *daemon);

/* Starts a process, and returns once it has claimed the ticket, at ticket_holder_site().
 * ticket_holder_finish() has it verify that every byte is `fill`, release the slot and exit. */
struct child *ticket_holder(const struct daemon *daemon, const char *name, poold_handle ticket);
void ticket_holder_finish(struct child *holder, int fill);
const char *ticket_holder_site(void);
