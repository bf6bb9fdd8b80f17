/* Ten times a second, while any pool is in use: publishes the time to the ledgers, collects the
 * clients' findings, and starts what has fallen due. An unused daemon does not wake at all. */
#pragma once

void tick_start(void);
/* Call when a pool may have come into use. */
void tick_wake(void);
