/* One client's call sites. A library client writes them into its journal. For a protocol client,
 * and for any client once it has departed, the daemon keeps them. */
#pragma once

#include "daemon/base/memory.h"
#include "proto/ledger/journal.h"
#include "proto/wire/reader.h"

/* In the store. */
struct stored_site {
    uint64_t client_id;
    uint16_t owner;
    uint16_t id;
    uint32_t spare;
    uint64_t site[]; /* a struct site */
};

struct sites {
    uint64_t client_id;
    uint16_t owner;
    struct journal *journal;
    struct memory memory;        /* the journal's; its descriptor is open only with a keeper */
    struct stored_site **stored; /* by id; an entry may be NULL */
    uint32_t count;
    size_t bytes;
};

/* Makes the journal. Returns a descriptor of it for the client, or a negative error. */
int sites_open_journal(struct sites *sites, struct failure *failure);
/* These are for what the last daemon had. The second is false if the site is of no use. */
int sites_adopt_journal(struct sites *sites, struct failure *failure);
bool sites_adopt(struct sites *sites, struct stored_site *site);
/* With a keeper: does the client still map its journal? */
bool sites_journal_is_leased(const struct sites *sites);
/* The id of a request's `site`; 0 without one, or without room. */
uint16_t sites_from_request(struct sites *sites, struct reader args);
bool sites_read(const struct sites *sites, uint16_t id, union site_buffer *out);
/* Copies the sites out of the journal. */
void sites_copy_from_journal(struct sites *sites);
void sites_close_journal(struct sites *sites);
void sites_free(struct sites *sites);
