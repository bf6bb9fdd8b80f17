/* The listening socket. */
#pragma once

#include <sys/types.h>

#include "proto/errors.h"

/* Fails if the path is unusable, or a live daemon has it. */
int listener_check(const char *path, struct failure *failure);
/* Replaces a dead daemon's socket, and starts accepting. */
int listener_start(const char *path, mode_t mode, struct failure *failure);
void listener_set_mode(mode_t mode);
/* Removes the socket, if it is still ours. */
void listener_stop(void);
