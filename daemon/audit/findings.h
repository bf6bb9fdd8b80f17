/* From findings, the daemon's own and those in clients' journals, to events. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* `pool` is NULL if the handle names none, and `client` if the daemon found it. */
void findings_record(struct pool *pool, struct client *client, const struct finding *finding,
                     uint64_t count);
/* For the daemon's own, when it acts for `client`. */
void findings_record_for(struct pool *pool, struct client *client, const struct finding *finding);
/* The key `damage`, if the client has not been told of some. */
void put_damage(struct writer *reply, struct client *client);
/* The keys `acquired`, `released` and `holder`. */
void put_evidence(struct writer *writer, const struct finding *finding);
