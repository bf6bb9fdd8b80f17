/* Who did something, and where, as keys of a report. All text from clients is cleaned here. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/tally.h"

/* Room for "file.c:12". */
#define SITE_TEXT_SIZE (4 * LIMIT_SITE_FILE + 16)

/* `client` is NULL for the daemon itself. */
void put_actor(struct writer *writer, const struct client *client, uint16_t site);
void put_identity(struct writer *writer, const struct client *client);
/* The actor behind evidence, or why that is missing. */
void put_actor_id(struct writer *writer, actor_id who);
/* The same in a map of its own, unless it did not happen. */
void put_actor_id_as(struct writer *writer, const char *key, actor_id who);
/* The keys `acquired` and `sent`, of slots that have been handed on. */
void put_provenance(struct writer *writer, const struct slot_group *group);
void put_holder(struct writer *writer, const struct slot_group *group);
/* An array of the first `most` groups. */
void put_holders(struct writer *writer, const char *key, const struct tally *tally, size_t most);

/* Returns `out`, or "not recorded". */
const char *site_text(const struct client *client, uint16_t site, char out[SITE_TEXT_SIZE]);
/* "3 by camera (pid 40) at a.c:8, ...", cut to fit. Returns `out`. */
const char *holders_text(const struct tally *tally, const struct client *viewer, char *out,
                         size_t size);
