/* Restores channels and their endpoints from the store. */
#pragma once

#include "proto/wire/reader.h"

int channel_restore(void *block, struct reader reader);
/* Publishes every channel's endpoints. Call it once all is restored. */
void channels_publish(void);
/* Finishes what the previous daemon left undone in channels. Call it after repair_ledgers(). */
void channels_resume(void);

int endpoint_restore(void *block, struct reader reader);
