/* Takes back the slots of a dead or disconnected client, and reports them as leaks. That happens
 * once its connection has ended and its leases are free, and never on one of those alone. Clients
 * that go together share one scan of their pools, which also repairs what they left half done. */
#pragma once

#include "daemon/model/client.h"

void reaper_connection_ended(struct client *client);
/* Starts to watch the clients from the store. A detached one is reaped once its leases are free. */
void reaper_inherit_all(void);
/* Returns the detached client that has this token, and marks it as connected. May return NULL. */
struct client *reaper_take_detached(const char *token);
