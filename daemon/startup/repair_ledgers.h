/* Finishes or undoes what the previous daemon was doing to the ledgers when it ended.
 *
 * A word that names OWNER_DAEMON is one that daemon was working on, and nobody else touches it.
 * Each repair can itself be interrupted and done again. Clients go on meanwhile. */
#pragma once

void repair_ledgers(void);
