/* Speaks systemd's protocols for services: sd_notify(3), sd_listen_fds(3) and the journal's.
 *
 * libsystemd cannot be linked statically, and the daemon in a Python wheel may need only libc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SYSTEMD_FIRST_FD 3

/* Returns how many descriptors were passed to this process, or a negated errno. Sets *names to
 * theirs, with colons between, and takes the variables out of the environment. */
int systemd_take_fds(const char **names);
/* Returns the watchdog's limit, or 0 if this process has none. */
uint64_t systemd_watchdog_us(void);

/* Sends a message, with `fd` unless that is -1, if there is a $NOTIFY_SOCKET. Returns 0, EAGAIN if
 * that is full, or another errno. What is sent is as good as received: systemd and the supervisor
 * both read all that the daemon has sent before they act on its end. */
int systemd_notify(const char *state, int fd);
/* Returns a measure of the messages that are yet to be read, which is 0 for none. */
int systemd_unread(void);

/* Sends one entry, whose KEY=value fields have tabs between them. Only one thread may call this. */
bool systemd_journal_send(char *fields);
