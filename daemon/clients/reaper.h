/* Takes back what a client held, once its connection has ended and its leases are free: never on
 * one of those alone. Clients that are gone together share one scan of their pools, which also
 * repairs whatever they left half done. */
#pragma once

#include "daemon/clients/client.h"

void reaper_start(void);
void reaper_connection_ended(struct client *client);
