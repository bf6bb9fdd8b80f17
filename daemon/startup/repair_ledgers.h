/* Finishes or undoes what the last daemon was doing to the ledgers when it ended.
 *
 * A word that names OWNER_DAEMON was in that daemon's hand, and nobody else touches it. Each repair
 * can itself be cut short and done again. Clients go on meanwhile. */
#pragma once

void repair_ledgers(void);
