/* Takes over the state that the previous daemon left in the store. */
#pragma once

#include "proto/wire/errors.h"

/* Rebuilds everything from the store. On failure the pools are as they were. */
int recover_state(struct failure *failure);
/* Starts to watch the previous daemon's clients. Call it once the config has been applied. */
void recover_clients(void);
