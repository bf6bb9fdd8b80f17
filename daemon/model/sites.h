/* Holds one client's call sites. A library client writes them into its journal. Those of a protocol
 * client, and of any client that has departed, are in the store. */
#pragma once

#include "daemon/base/memory.h"
#include "proto/ledger/journal.h"
#include "proto/wire/reader.h"

/* This is a block of the store. */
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
    struct memory memory;       /* the journal's; its descriptor is open only with an fd store */
    struct stored_site **by_id; /* an entry may be NULL */
    uint32_t count;
    size_t bytes;
};

/* Makes the journal. Returns a descriptor of it for the client, or a negative error. */
int sites_open_journal(struct sites *sites, struct failure *failure);
/* These take over what the previous daemon had. The second returns false if it refuses the site. */
int sites_adopt_journal(struct sites *sites, struct failure *failure);
bool sites_adopt(struct sites *sites, struct stored_site *site);
/* Returns true if the client still maps its journal. This needs an fd store. */
bool sites_journal_is_leased(const struct sites *sites);
/* Returns the id of a request's `site`, or 0 if it has none or there is no room. */
uint16_t sites_from_request(struct sites *sites, struct reader args);
bool sites_read(const struct sites *sites, uint16_t id, union site_buffer *out);
/* Copies the sites from the journal to the store. */
void sites_copy_from_journal(struct sites *sites);
void sites_close_journal(struct sites *sites);
void sites_free(struct sites *sites);
