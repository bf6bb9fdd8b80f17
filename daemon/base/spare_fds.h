/* Holds a few descriptors back, so that a daemon which has run out can still tell a newcomer so,
 * and serve an administrator. */
#pragma once

#define SPARE_FDS 16
/* A request that opens no pool needs at most this many: a journal, its lease, and a file. */
#define REQUEST_FDS 3

/* Takes back as many as are missing and can be had. Call it before anything that opens a
 * descriptor for a client, or that client may get one that was lent. */
void spare_fds_keep(void);
/* Closes up to `count` of them, for what is opened next. */
void spare_fds_lend(unsigned count);
/* Leaves this many closed, for what a thread opens, until it is called with 0. */
void spare_fds_set_aside(unsigned count);
unsigned spare_fds_count(void);
