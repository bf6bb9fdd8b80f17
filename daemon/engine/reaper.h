/* Takes back what a client held, once its connection has ended and its leases are free: never on
 * one of those alone. Clients that are gone together share one scan of their pools, which also
 * repairs whatever they left half done. */
#pragma once

#include "daemon/model/client.h"

void reaper_start(void);
void reaper_connection_ended(struct client *client);
/* Starts to watch the clients from the store. One that is detached is gone once its leases are. */
void reaper_inherit_all(void);
/* The detached client that has this token, which is then connected again; or NULL. */
struct client *reaper_take_detached(const char *token);
