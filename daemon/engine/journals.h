/* Collects the findings that clients have filed in their journals, and passes them to the audit. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

void journals_collect_client(struct client *client);
/* Collects the journals that are flagged in the pool's ledger. */
void journals_collect(struct pool *pool);
void journals_collect_all(void);
