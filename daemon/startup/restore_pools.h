/* Restores pools and templates from the store. */
#pragma once

#include "proto/wire/reader.h"

int pool_restore(void *block, struct reader saved);
int pool_restore_totals(void *block, struct failure *failure);
int pools_restore_extents(struct failure *failure);
/* Once all is restored: removes those that were half made or destroyed, and publishes the rest. */
void pools_resume(void);

int template_restore(void *block, struct reader saved);
