/* Assigns owner ids, the 16 bits by which a ledger names a client.
 *
 * Evidence outlives its client, so the latest departed clients stay known by their ids. An id that
 * has been forgotten is issued again only after every ledger has been scrubbed of it
 * (engine/scrub.h). So old evidence may read "forgotten", but never as another client's line. */
#pragma once

#include "daemon/model/client.h"

#define OWNER_IDS 65536

int owners_assign(struct client *client, struct failure *failure);
/* Takes the id back from a client whose `hello` has failed. */
void owners_unassign(struct client *client);
/* Returns NULL if no client has the id, or its client is forgotten. */
struct client *owners_find(uint16_t owner);
/* Remembers a departed client, and forgets the oldest ones if there are too many. */
void owners_retire(struct client *client);
/* Call the first for each client in the store, and the second once all of them are restored. */
int owners_restore(struct client *client, uint16_t owner, struct failure *failure);
void owners_resume(void);

/* Returns how many ids are forgotten, but may still be named by a ledger. */
size_t owners_forgotten_count(void);
/* Makes the ids with these bits available again. No ledger may name them any more. */
void owners_free_ids(const uint64_t scrubbed[OWNER_IDS / 64]);
