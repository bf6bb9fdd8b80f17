/* Restores pools and templates from the store. */
#pragma once

#include "proto/wire/reader.h"

int pool_restore(void *block, struct reader reader);
int pool_restore_totals(void *block, struct failure *failure);
int pools_restore_extents(struct failure *failure);
/* Removes the pools that were half created or destroyed, and publishes the rest. Call it last. */
void pools_resume(void);

int template_restore(void *block, struct reader reader);
