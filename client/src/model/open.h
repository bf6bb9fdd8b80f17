/* Opens pools. The program's own opens are counted until it closes them. A pool that the library
 * opens (a size class, a template's, an arriving slot's) is *retained* until the daemon removes it;
 * see retire.h. The daemon is told why, since receiving does not keep an ephemeral pool alive. */
#pragma once

#include "client/src/model/client.h"

/* Runs and ends an `open` whose arguments have been put, on behalf of the program. */
int pool_open_counted(poold_client *client, struct exchange *open, size_t least_size,
                      poold_pool **out);
/* Finds the size class for `size`. It asks the daemon only if no known class is for that size, or
 * if the daemon's pools have changed. */
int pool_for_size(poold_client *client, size_t size, poold_pool **out);
/* These retain a pool by its id, and open it if need be. The first is for a slot that arrives. The
 * second is for a template, and needs the catalog lock. */
int pool_retain(poold_client *client, unsigned id, bool read_only, poold_pool **out);
int pool_retain_source(poold_client *client, unsigned id, poold_pool **out);
/* Retains the pool that the daemon's E_NOT_OPEN error names, unless it has gone since. */
int pool_retain_named(poold_client *client, struct exchange *exchange, bool read_only);
