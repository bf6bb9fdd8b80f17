/* Call sites, as a client reports them. */
#pragma once

#include "client/src/model/client.h"

/* Where a call came from. */
struct caller {
    poold_site *site;
    const void *return_address; /* out of the library: where a stack starts */
};

/* In the exported function itself. */
#define CALLER(site) ((struct caller){site, __builtin_return_address(0)})

/* For calls that were given no site, so that they too can take the fast path. */
extern poold_site no_site;

/* The number under which `client` reports the origin, with its whole stack if asked. */
uint16_t site_for_client(poold_client *client, struct caller caller, bool with_stack);
/* The "site" of a request. */
void put_site(struct writer *request, const poold_client *client, uint16_t id);
/* With its stack, if the handle's pool is strict. */
uint16_t site_for_handle(poold_client *client, poold_handle handle, struct caller caller);
