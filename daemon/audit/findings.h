/* Turns findings into audit events, both the daemon's own and those from clients' journals. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* `pool` is NULL if the handle names none, and `client` if the daemon found it. */
void findings_record(struct pool *pool, struct client *client, const struct finding *finding,
                     uint64_t count);
/* Records what the daemon found while acting for `client`, and saves any damage for its reply. */
void findings_record_for(struct pool *pool, struct client *client, const struct finding *finding);
/* Writes the key `damage`, if there is damage that the client has not been told of. */
void put_damage(struct writer *reply, struct client *client);
/* Writes who acquired, sent, received, released and now holds the finding's slot. */
void put_evidence(struct writer *writer, const struct finding *finding);
