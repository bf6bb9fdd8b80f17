/* Taking over from the last daemon. */
#pragma once

#include "proto/wire/errors.h"

/* Rebuilds everything from the store. On failure the pools are as they were. */
int recover_state(struct failure *failure);
/* Once the config has been applied: starts to watch the clients that the last daemon had. */
void recover_clients(void);
