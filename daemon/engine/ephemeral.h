/* Removes an ephemeral pool once it has no user and no slot in use. A client that has it open only
 * because slots of it have arrived is no user. */
#pragma once

#include "daemon/model/pool.h"

/* Call at the end of a sweep. */
void ephemeral_remove_if_abandoned(struct pool *pool);
