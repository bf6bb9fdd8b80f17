/* Restores the model from the store's blocks. recover.c calls these in the order of this file. */
#pragma once

#include "proto/wire/reader.h"

int pool_restore(void *block, struct reader reader);
int pool_restore_totals(void *block, struct failure *failure);
int pools_restore_extents(struct failure *failure);
int template_restore(void *block, struct reader reader);
int channel_restore(void *block, struct reader reader);
int client_restore(void *block, struct reader reader);
int site_restore(void *block, struct failure *failure);
int attachment_restore(void *block, struct reader reader);
int endpoint_restore(void *block, struct reader reader);
int intent_restore(void *block, struct failure *failure);

/* Removes the pools that were half created or destroyed, and publishes the rest. */
void pools_resume(void);
/* Finishes what the previous daemon left undone in channels. Call it after repair_ledgers(). */
void channels_resume(void);
