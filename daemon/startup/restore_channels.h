/* Channels and their endpoints in the store. */
#pragma once

#include "daemon/model/endpoint.h"

/* For a new channel: its descriptors and its record. */
int channel_store(struct channel *channel, struct failure *failure);
void channel_save(struct channel *channel);
void channel_unstore(struct channel *channel);
int channel_restore(void *block, struct reader record);
/* Once all is restored: tells their shared memory who uses them. */
void channels_publish(void);
/* Once the ledgers are repaired: tidies up after endpoints whose closing was cut short. */
void channels_resume(void);

int endpoint_store(struct endpoint *endpoint, struct failure *failure);
int endpoint_restore(void *block, struct reader record);
