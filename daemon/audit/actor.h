/* Writes who did something, and where, as keys of a report. It cleans all text from clients. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/tally.h"

/* This is room for a site as text, such as "file.c:12". */
#define SITE_TEXT_SIZE (4 * LIMIT_SITE_FILE + 16)

/* `client` is NULL for the daemon itself. */
void put_actor(struct writer *writer, const struct client *client, uint16_t site);
void put_identity(struct writer *writer, const struct client *client);
/* Writes the client and the site that evidence names, or the reason why they are missing. */
void put_actor_id(struct writer *writer, actor_id who);
/* Calls put_actor_id() in a map under `key`, unless `who` is ACTOR_NONE. */
void put_actor_id_as(struct writer *writer, const char *key, actor_id who);
/* Writes the keys `acquired` and `sent` for slots that have been handed off. */
void put_provenance(struct writer *writer, const struct slot_group *group);
void put_holder(struct writer *writer, const struct slot_group *group);
/* Writes an array of the first `most` groups. */
void put_holders(struct writer *writer, const char *key, const struct tally *tally, size_t most);

/* Returns `out`, or "not recorded". */
const char *site_text(const struct client *client, uint16_t site, char out[SITE_TEXT_SIZE]);
/* Describes the biggest groups for an error message, cut to fit. Returns `out`. */
const char *holders_text(const struct tally *tally, const struct client *viewer, char *out,
                         size_t size);
