/* The process's table of call sites.
 *
 * A site gets its number from its contents, so a plugin that is loaded again, or a caller that
 * makes its sites on the fly, uses no new ones. The table only grows, and takes no lock. Each
 * client copies a site into its journal before it first names it in a ledger. */
#pragma once

#include "client/src/model/client.h"

#define SITE_UNRECORDED UINT16_MAX

/* Where a call came from. */
struct origin {
    poold_site *site;
    const void *return_address; /* out of the library: where a stack starts */
};

/* In the exported function itself. */
#define ORIGIN(site) ((struct origin){site, __builtin_return_address(0)})

/* For calls that were given no site, so that they too can take the fast path. */
extern poold_site no_site;

/* The number under which `client` reports the origin, with its whole stack if asked. */
uint16_t site_for_client(poold_client *client, struct origin origin, bool with_stack);
/* NULL for one that is not recorded. */
const poold_site *site_by_id(uint16_t id);
/* The "site" of a request. */
void put_site(struct writer *request, const poold_client *client, uint16_t id);

/* SITE_UNRECORDED if the table is full. */
uint16_t site_intern(const struct site *site);

static inline uint16_t site_cached_id(const poold_site *site)
{
    return __atomic_load_n(&site->id, __ATOMIC_ACQUIRE); /* pairs with site_for_client() */
}
