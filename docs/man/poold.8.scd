poold(8) "poold @VERSION@"

# NAME

poold - serve pools of shared-memory slots

# SYNOPSIS

*poold* [*--config* _FILE_] [*--socket* _PATH_] [*--check-config*] [*--supervise*]

# DESCRIPTION

*poold* keeps pools of fixed-size slots in shared memory. Programs take slots,
hand them to each other and give them back through *libpoolclient*(3). When a
program ends or is killed, its slots are reclaimed. Leaks and double releases
are recorded with their source lines, and *poolctl*(1) shows them.

It runs in the foreground and logs to standard error.

# OPTIONS

*-c*, *--config* _FILE_
	Read this *poold.conf*(5). Without the option, poold reads the file named
	under *FILES*; if that is absent, it serves six growing size classes, from
	64 bytes to 16 MiB.

*-s*, *--socket* _PATH_
	Listen here. The default is *$POOLD_SOCKET*, or else the socket named under
	*FILES*.

*--check-config*
	Check the config and exit. The first bad line is named.

*--supervise*
	Keep the pools in a parent process, which starts the daemon again whenever it
	ends, as systemd does. The parent forwards signals, and can be PID 1.

*-h*, *--help*
	Show a summary of the options.

*--version*
	Show the version.

# SIGNALS

*SIGHUP*
	Read the config again, and reopen the audit log. A bad file changes nothing,
	nor does one that asks for more memory, huge pages or locks than there are.
	*poolctl reload* does the same and reports the outcome.

*SIGTERM*, *SIGINT*
	Exit. The memory that clients have mapped stays valid. Under systemd the
	next daemon takes the pools back, unless the service was stopped.

*SIGUSR2*
	To a supervisor: restart the daemon with its pools, perhaps into a new binary.

A supervisor passes other signals on. If one ends the daemon, that is a restart.

# EXIT STATUS

0 after a signal to exit, or for a good config; 1 if the config is bad or the
daemon cannot start; 2 for a mistake in the command line; 75 if it cannot start
while pools are stored, which it leaves as they are.

# FILES

_/etc/poold/poold.conf_, _$XDG_CONFIG_HOME/poold/poold.conf_
	The config for root, and for another user. *XDG_CONFIG_HOME* defaults to
	_~/.config_. *poold.service* reads _@SYSCONFDIR@/poold/poold.conf_.

_/run/poold/poold.sock_, _$XDG_RUNTIME_DIR/poold/poold.sock_
	The socket for root, and for another user.

_@DOCDIR@_
	The full manual, a commented config, and alert rules for Prometheus.

# SEE ALSO

*poolctl*(1), *libpoolclient*(3), *poold.conf*(5)
