poold.conf(5) "poold @VERSION@"

# NAME

poold.conf - the pools, templates and channels of a poold daemon

# SYNOPSIS

_@SYSCONFDIR@/poold/poold.conf_++
_$XDG_CONFIG_HOME/poold/poold.conf_

# DESCRIPTION

Each line is a \[section], a _key_ = _value_, or blank. *#* or *;* starts a
comment. A value may be in quotes. Keys, units and choices are in any letter
case; names and paths are case-sensitive. Anything unknown, repeated, ambiguous
or out of range refuses the whole file; *poold --check-config* names the line.

_SIZE_
	Bytes, or a number with *K*, *M*, *G* or *T*, which are powers of 1024.

_DURATION_
	A number with *ms*, *s*, *min*, *h* or *d*, up to 24.8 days; or *never*.

_NAME_
	1 to 63 letters, digits, underscores, dots and hyphens. It starts with
	neither a dot nor a hyphen.

_PATH_
	Absolute, or relative to this file's folder.

# [daemon]

*memory_budget* = _SIZE_ | unlimited
	The limit on the slot memory of all pools together. Default: unlimited.

*max_clients* = _COUNT_
	Connections at once, up to 16384. Default: 8192.

*socket_mode* = _OCTAL_
	The socket's permissions. Default: 0600.

*audit_log* = _PATH_
	A file for audit events, as JSON Lines. Default: none.

*admin_group* = _GROUPS_ | none
	Groups whose members may do anything, as root and the daemon's user may.
	Default: none.

*user_max_clients*, *user_max_fds*, *user_max_channels* = _COUNT_
	For each other user: connections, descriptors that it has been sent and has
	not read, and channels that it has made. Default: 1024, 1024 and 64.

*user_max_pools* = _COUNT_, *user_max_bytes* = _SIZE_ | unlimited
	The pools that such a user may make, and what they may grow to together.
	Default: 0 and 256M.

# [pool NAME]

A pool needs *slot_size*, and *slots* or *max_slots*. A fixed key cannot change
during the pool's life; the others follow a reload or *poolctl set*.

*slot_size* = _SIZE_
	Usable bytes in a slot, from 1 to 1G. Fixed.

*slots* = _COUNT_
	Slots committed at the start, and kept when idle ones are trimmed.
	Default: 0.

*max_slots* = _COUNT_ | unlimited
	How far the pool grows on demand. Default: *slots*.

*reserve* = _COUNT_
	Slots of address space, up to 16777216: the most that *max_slots* can ever
	be. The default allows at least four times *max_slots*, within a pool's
	limits. Fixed.

*align* = _SIZE_
	The alignment of each slot, a power of two up to 2M. Default: 64, or a page
	for slots from 4K. Fixed.

*mode* = direct | brokered
	Whether clients update the ledger themselves, with no system call, or ask the
	daemon. Default: direct. Fixed.

*audit* = basic | strict
	Strict adds guard bytes, poison and call stacks. Default: basic. Fixed.

*leak_after* = _DURATION_
	Warn of a slot that is held for longer. Nothing is reclaimed. Default: 5min.

*grow_by* = _COUNT_
	Slots added in one step. Default: 1M worth, from 1 to 1024 slots.

*min_idle* = _COUNT_
	Grow ahead of need when fewer are idle. Default: 0.

*max_idle* = _COUNT_ | unlimited
	Trim idle slots beyond this many. After a *poold_try_acquire* has found none,
	one stays until the next acquire. Default: unlimited.

*idle_timeout* = _DURATION_
	Trim idle slots after a quiet spell this long. Default: never.

*prefault* = yes | no
	Spare clients the page faults of a first touch. Default: no.

*lock* = yes | no
	Lock the slots in memory. Implies *prefault*. Default: no.

*huge_pages* = yes | no
	Back the slots with huge pages, which are never trimmed. Default: no. Fixed.

*order* = lifo | fifo
	Reissue the newest or the oldest released slot first. Default: lifo.

*quarantine* = _DURATION_
	Keep a released or reclaimed slot out of use this long. Default: never.

*ttl* = _DURATION_
	Revoke a handle this long after its acquire or renewal. Default: never.

*on_expiry* = wait | reuse
	Reissue an expired slot once its holder has noticed or died, or at once.
	Default: wait.

*offer_ttl* = _DURATION_
	Reclaim a slot whose ticket is not claimed in this time. Default: 60s.

*per_client_max* = _COUNT_ | unlimited
	Slots that one client may hold. Default: unlimited.

*writers*, *readers* = _LIST_ | all | none
	Who may write the pool, and who may only read it, beside the administrators:
	users, and groups after an @, by name or number. Default: none.

*reset* = none | zero
	Zero hides an earlier holder's bytes. Default: none.

*size_class* = yes | no
	Whether an acquire by size may choose this pool. Default: yes.

# [template NAME]

A template gives a slot's first bytes. It needs *file*, *pool* or both.

*file* = _PATH_
	A regular file that is not empty and fits a slot.

*pool* = _NAME_
	A pool of this config. Default: the smallest size class that fits.

*parts* = _NAME_, ...
	Up to 64 templates that are acquired with this one. _NAME_\*3 is three of
	one kind.

# [channel NAME]

A channel that exists from the start. Any other is made on first use.

*depth* = _COUNT_
	Slots that may be queued, up to 16384. Default: 16.

*mode* = queue | broadcast
	Whether a slot goes to one receiver or to all. Default: queue.

*when_full* = wait | fail | drop_oldest
	What a send does at that depth. Default: wait.

*writers*, *readers* = _LIST_ | all | none
	Who may send and receive, and who may only receive. Default: none.

# EXAMPLE

```
[daemon]
memory_budget = 1G

[pool frames]
slot_size = 4M
slots     = 16
max_slots = 64
```

# SEE ALSO

*poold*(8), *poolctl*(1), and _config.md_ and _pools.md_ in _@DOCDIR@_
