poolctl(1) "poold @VERSION@"

# NAME

poolctl - inspect and manage the pools of a poold daemon

# SYNOPSIS

*poolctl* [*--socket* _PATH_] _COMMAND_ [_ARGUMENTS_] [*--json*]

# DESCRIPTION

*poolctl* shows what the pools of *poold*(8) hold and who misuses them, and
changes them while the daemon runs.

A _DURATION_ needs its unit, as in *250ms*, *1.5s* or *1h30m*. A _CLIENT_ is a
name or an id. Each _KEY_=_VALUE_ is as in *poold.conf*(5).

# OPTIONS

These go before or after the command.

*--socket* _PATH_
	The daemon's socket. The default is *$POOLD_SOCKET* if that is set, else the
	user's socket and then the system's.

*--json*
	Print JSON, with handles as strings. Not for *top*.

*-h*, *--help*
	Show help, with examples, for poolctl or for the command.

*--version*
	Show the version.

# REPORTS

*stats* [_POOL_]
	Each pool's size and use. For one pool, also its slots by state.

*top* [*--interval* _DURATION_]
	Usage bars, rates, the biggest holders and the latest events, updated every
	second. The arrow and page keys scroll the pools, and *q* quits. If the
	daemon goes away, top waits for the next one.

*metrics* [*--output* _FILE_]
	Metrics in Prometheus's text format. _FILE_ is replaced in one step. If the
	daemon does not answer, the only metric is *poold_up 0*.

*clients*
	Each client's id, process, unit and holdings.

*why* _POOL_
	Which limit stops the pool, who is at its *per_client_max*, where its slots
	are, who waits, and what to run next.

*leaks* [_POOL_] [*--older-than* _DURATION_] [*--fail*] [*--clear*]
	Leaked slots by client and source line. *--older-than* lists any slot held
	that long. *--fail* exits 1 if anything is listed. *--clear* forgets the
	leaks of departed clients.

*audit* [*--pool* _POOL_] [*--client* _CLIENT_] [*--event* _EVENT_] [*--since* _WHEN_] [*--follow*]
	The history of leaks, misuse, exhaustion and administration. _EVENT_ is a
	kind such as *leak* or *double_release*. _WHEN_ is a duration ago, a time of
	day or a date. *--follow* goes on to print new events.

*slots* _POOL_
	Every slot in use, with its handle and holder.

*inspect* _HANDLE_
	The state and history of a handle's or a ticket's slot.

*channels* [_NAME_] [*--interval* _DURATION_] [*--purge*] [*--remove*]
	Each channel's depth, drops and lag, and its rates over the interval
	(250ms). *--purge* gives up what is queued in _NAME_, and *--remove* removes
	the channel as well.

*check*
	Verify every pool's ledger, and sweep strict pools for writes after release.

*advise* [_POOL_]
	Propose *slots* and *max_slots* from the use seen so far.

*settings* [_POOL_]
	The settings in force, and which differ from the config file.

*ping* [*--wait*[=_DURATION_]]
	Whether the daemon answers. *--wait* gives it 30s, or that long, to come up.

# ADMINISTRATION

These return when the work is done. On a terminal, *set*, *prewarm* and *create*
show their progress while memory is committed.

*set* _POOL_|*--daemon* _KEY_=_VALUE_...
	Change settings, all or none. The file is not written, and a reload goes
	back to it.

*reload*
	Read the config file again, and show what changed. Fails, with the cause, if
	the file is bad or a pool cannot get its memory.

*prewarm* _POOL_ _SLOTS_
	Grow a pool to at least that many slots.

*shrink* _POOL_ [*--by* _N_ | *--to* _N_]
	Give idle slots back to the kernel, by default down to the *slots* setting.

*create* _POOL_ _KEY_=_VALUE_... [*--ephemeral*]
	Make a pool. An ephemeral one goes with its last user.

*destroy* _POOL_|*--all* [*--drain* [*--timeout* _DURATION_] | *--force*]
	Remove pools that have no slot in use. *--drain* refuses new acquires and
	waits for the slots to come back. A pool's templates go with it, so none may
	be a part of a template in a pool that stays. *--force* removes a pool
	that no client has open, with whatever is offered, queued or damaged in it.

*reclaim* [_POOL_] [*--client* _CLIENT_] [*--older-than* _DURATION_] [*--dry-run*] [*--force*]
	Take slots back from living clients. A slot is free once its holder notices
	or dies. *--force* reissues it at once, so a holder that goes on using it
	overwrites the next holder's data.

*templates* [*--define* _NAME_ [*--file* _FILE_] [*--pool* _POOL_] [*--parts* _LIST_] [*--replace*]] [*--remove* _NAME_]
	List the templates, or define or remove one. _FILE_ has its bytes, and
	_LIST_ names the templates that are acquired with it.

# SCRIPTS AND TESTS

*put* _POOL_ [_FILE_] [*--tag* _NUMBER_] [*--timeout* _DURATION_]
	Copy a file or standard input into a slot, and print a ticket for it.
	Without a timeout, a full pool is refused at once.

*get* _TICKET_ [*--output* _FILE_]
	Claim a ticket, write its bytes, and release the slot.

*run* [*--config* _FILE_] [*--report-only*] [*--grace* _DURATION_] -- _COMMAND_...
	Run a command against a private daemon, and exit 1 if it leaks or misuses a
	slot. Otherwise, or with *--report-only*, the status is the command's.
	Descendants that outlive it get the grace (10s) before they are ended.

# EXIT STATUS

0 if all is well; 1 for a refusal or findings; 2 for a mistake in the command
line; 3 if there is no daemon, or no answer from it.

# ENVIRONMENT

*POOLD_SOCKET*
	The socket, unless *--socket* is given.

*NO_COLOR*
	If set and not empty, there is no colour. Output that is not a terminal
	never has any.

# EXAMPLES

Find out why a pool has run dry, and let it grow:

```
poolctl why frames
poolctl set frames max_slots=64
```

Fail a test suite that leaks:

```
poolctl run -- make check
```

# SEE ALSO

*poold*(8), *poold.conf*(5), and _poolctl.md_, _monitoring.md_ and _runbook.md_ in
_@DOCDIR@_
