/* Owns the listening socket, which is inherited or bound here, and accepts connections. */
#pragma once

#include <sys/types.h>

#include "proto/wire/errors.h"

/* Takes the socket that the process was started with, if there is one; and otherwise fails if the
 * path, which may be NULL, is unusable or a live daemon has it. */
int listener_prepare(const char *path, struct failure *failure);
/* Replaces a dead daemon's socket, and starts accepting. */
int listener_start(mode_t mode, struct failure *failure);
const char *listener_path(void);
/* Binds again if the socket's file has been deleted. A failure is logged, and put in `shortfall`.
 */
void listener_restore(mode_t mode, struct failure *shortfall);
void listener_set_mode(mode_t mode);
/* Hangs up on the clients that wait at a socket unit's socket. A daemon that cannot start calls
 * this, or systemd would start it again and again for them. */
void listener_turn_away(void);
/* Removes the socket's file, if it is still this daemon's and there is no fd store. */
void listener_stop(void);
