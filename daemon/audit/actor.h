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
void put_trace(struct writer *writer, trace who);
/* The same in a map of its own, unless it did not happen. */
void put_trace_as(struct writer *writer, const char *key, trace who);
/* The keys `acquired` and `sent`, of slots that have been handed on. */
void put_journey(struct writer *writer, const struct group *group);
void put_holder(struct writer *writer, const struct group *group);
/* An array of the first `most` groups. */
void put_holders(struct writer *writer, const char *key, const struct tally *tally, size_t most);

/* Returns `out`, or "not recorded". */
const char *site_text(const struct client *client, uint16_t site, char out[SITE_TEXT_SIZE]);
/* "3 by camera (pid 40) at a.c:8, ...", cut to fit. Returns `out`. */
const char *holders_text(const struct tally *tally, const struct client *viewer, char *out,
                         size_t size);
