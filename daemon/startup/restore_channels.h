/* Restores channels and their endpoints from the store. */
#pragma once

#include "proto/wire/reader.h"

int channel_restore(void *block, struct reader saved);
/* Once all is restored: tells their shared memory who uses them. */
void channels_publish(void);
/* Once the ledgers are repaired: tidies up after endpoints whose closing was cut short. */
void channels_resume(void);

int endpoint_restore(void *block, struct reader saved);
