/* `poold --supervise`: a parent that does for the daemon what systemd would. It keeps the daemon's
 * descriptors, starts it again whenever it ends, forwards signals, and reaps orphans as PID 1 must.
 * It maps no pool and reads nothing from clients. */
#pragma once

/* The daemon's --config and --socket, either of which may be NULL. Returns the exit status. */
int supervise(const char *config, const char *socket);
