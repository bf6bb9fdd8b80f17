/* `poold --supervise` is a parent that does for the daemon what systemd would. It holds the
 * daemon's descriptors, starts it again whenever it ends, forwards signals, and reaps orphans as
 * PID 1 must. It maps no pool and reads nothing from clients. */
#pragma once

/* Runs the daemon with this --config and --socket, which may be NULL. Returns the exit status. */
int supervise(const char *config, const char *socket);
