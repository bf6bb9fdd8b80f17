/* One client's call sites. A library client writes them into its journal. For a protocol client,
 * and for any client once it has departed, the daemon keeps them. */
#pragma once

#include "proto/journal.h"
#include "proto/reader.h"

struct sites {
    struct journal *journal;
    struct site **kept; /* by id; an entry may be NULL */
    uint32_t count;
    size_t bytes;
};

/* Makes the journal. Returns a descriptor of it, or a negative error. */
int sites_open_journal(struct sites *sites, struct failure *failure);
/* The id of a request's `site`; 0 without one, or without room. */
uint16_t sites_from_request(struct sites *sites, struct reader args);
bool sites_read(const struct sites *sites, uint16_t id, union site_buffer *out);
/* Copies the sites out of the journal, and gives that up. */
void sites_keep(struct sites *sites);
void sites_free(struct sites *sites);
