/* Gives a call the site id under which a client reports it. The client copies each site into its
 * journal before it first names that site in a ledger or a request. */
#pragma once

#include "client/src/model/client.h"

struct caller {
    poold_site *site;
    const void *return_address; /* into the program: a captured stack starts there */
};

/* Use this only in the public function itself. */
#define CALLER(site) ((struct caller){site, __builtin_return_address(0)})

/* Stands in for a NULL site, so that a call without one can take the fast path too. */
extern poold_site no_site;

uint16_t site_for_client(poold_client *client, struct caller caller, bool with_stack);
/* Records the stack if the handle's pool is strict. */
uint16_t site_for_handle(poold_client *client, poold_handle handle, struct caller caller);
/* Adds the "site" argument to a request. */
void put_site(struct writer *request, const poold_client *client, uint16_t id);
