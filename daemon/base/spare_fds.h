/* Holds a few descriptors back, so that a daemon which has run out can still tell a newcomer so,
 * and serve an administrator. */
#pragma once

#include <stdbool.h>

#define SPARE_FDS 16
/* A request that opens no pool needs at most this many: a journal, its lease, and a file. */
#define REQUEST_FDS 3
#define LOAD_FDS 3 /* for a config: two audit logs, and a file that is read */

/* Takes back as many as are missing and can be had. Call it before anything that opens a
 * descriptor for a client, or that client may get one that was lent. */
void spare_fds_keep(void);
/* Closes up to `count` of them, for what is opened next. */
void spare_fds_lend(unsigned count);
/* Between these, LOAD_FDS are free for the thread that loads a config. If that takes spare ones,
 * they are "aside": none is taken back, and a newcomer must be lent its own. */
void spare_fds_begin_load(void);
void spare_fds_end_load(void);
bool spare_fds_are_aside(void);
unsigned spare_fds_count(void);
