libpoolclient(3) "poold @VERSION@"

# NAME

libpoolclient - take, hand on and release slots of shared memory

# SYNOPSIS

*\#include <poolclient.h>*

cc app.c $(pkg-config --cflags --libs poolclient)

# DESCRIPTION

The library is the client of *poold*(8). A *poold_slot* has a _handle_, its
_data_, its _size_, and the _tag_ of its sender. The header has each call's
types, _poolclient.hpp_ wraps it for C++, and _poolclient_array.h_ describes the
arrays that the Python package puts in slots.

Unless said otherwise, a call returns 0 or a negative error. Timeouts are in
milliseconds, and -1 waits for ever. A struct that begins with _size_ must be
zeroed, with _size_ set to its sizeof.

Any thread may use a client, but a disconnect or a last close must not overlap
other calls on what it ends. The library starts no thread and installs no signal
handler, and no call is safe inside one. A child of *fork*(2) must connect again.

# CONNECTING

*poold_connect*(_socket_path_, _name_, _out_)++
*poold_connect_with*(_options_, _out_)
	Connect to the daemon. A NULL path or name is the default. The options add
	a wait for the daemon to come up, and the bound on each exchange with it (5
	s).

*poold_disconnect*(_client_)
	Unmap every pool, and free the client. Slots still held are reported as
	leaks.

*poold_client_id*(_client_)
	Return the number under which *poolctl*(1) shows the client.

*poold_strerror*(_error_)++
*poold_last_error*()++
*poold_version*()
	Return a fixed description of an error, the cause of this thread's last
	failure, and the library's version.

# POOLS

*poold_open*(_client_, _pool_name_, _out_)++
*poold_open_read_only*(_client_, _pool_name_, _out_)
	Map a pool. A read-only one serves only for claiming and receiving.

*poold_open_size*(_client_, _size_, _out_)
	Open the smallest size class whose slots have that many bytes.

*poold_open_or_create*(_client_, _pool_name_, _definition_, _out_)
	Open a pool, and make it if there is none.

*poold_close*(_pool_)
	Undo one open. The last close is refused while the client holds slots
	there.

*poold_pool_get_info*(_pool_, _info_)
	Give the pool's name, slot size, stride and base address.

*poold_prewarm*(_pool_, _slots_)++
*poold_shrink*(_pool_, _slots_)++
*poold_clear*(_pool_)
	Grow the pool to a number of slots, give up idle slots down to a number, or
	give up all that are idle.

*poold_committed*(_pool_, _slots_)
	Count the slots from the first on that have memory, with no gap.

*poold_pin*(_pool_, _slots_)++
*poold_unpin*(_pool_)
	Fill any gaps and keep the pool from being trimmed, or allow that again.

*poold_set*(_client_, _pool_name_, _key_, _value_)++
*poold_get*(_client_, _pool_name_, _key_, _value_, _size_)
	Change or read a setting of *poold.conf*(5). A NULL pool name means the
	daemon's.

*poold_destroy*(_client_, _pool_name_, _drain_ms_)
	Remove a pool, or with NULL all of them, after waiting for slots to come
	back. After *POOLD_E_BUSY* or *POOLD_E_INTERRUPTED* the pools serve again.
	*POOLD_E_CONFLICT* if a template in another pool would lose a part.

# SLOTS

*poold_acquire*(_pool_, _out_, _timeout_ms_)++
*poold_acquire_many*(_pool_, _out_, _count_, _timeout_ms_)
	Take one slot, or several, all or none. A timeout of 0 waits for no
	release, but lets the pool grow.

*poold_try_acquire*(_pool_, _out_)
	Take a slot if one is idle. Otherwise ask for growth in the background, and
	fail.

*poold_acquire_with*(_pool_, _out_, _count_, _options_)
	Take slots with a lifetime of their own, or with an argument for the
	acquire hook.

*poold_acquire_size*(_client_, _size_, _out_, _timeout_ms_)
	Take a slot from the smallest size class that fits.

*poold_acquire_start*(_pool_, _count_, _options_, _out_)++
*poold_pending_fd*(_pending_)++
*poold_pending_finish*(_pending_, _out_)++
*poold_pending_cancel*(_pending_)
	Acquire in an event loop. Whenever the descriptor is readable, try to
	finish, until the result is not *POOLD_E_PENDING*.

*poold_release*(_client_, _handle_)++
*poold_release_many*(_client_, _slots_, _count_)
	Give slots back. All are tried, and the first error is returned.

*poold_release_after*(_client_, _handle_, _delay_ms_)
	Give up the handle now. The bytes stay until the delay is over.

*poold_release_pointer*(_client_, _data_)
	Give back the slot that starts at this address.

*poold_release_all*(_client_, _pool_, _count_)
	Give back all that the client holds in a pool, or with NULL in every pool.

*poold_keep*(_client_, _handle_)
	Mark a slot as long-lived, so that *leak_after* passes it over.

*poold_renew*(_client_, _handle_, _ttl_ms_)
	Start a slot's lifetime afresh.

*poold_resolve*(_client_, _handle_, _out_)++
*poold_handle_of*(_client_, _pointer_, _out_)++
*poold_index_of*(_client_, _handle_, _index_)
	Find a held slot by its handle, its handle by an address inside it, and its
	index in the pool.

# TICKETS AND SHARING

*poold_offer*(_client_, _handle_, _length_, _ticket_)++
*poold_offer_slot*(_client_, _slot_, _ticket_)
	End the handle, and give a ticket that any one client can claim.

*poold_claim*(_client_, _ticket_, _out_)++
*poold_withdraw*(_client_, _ticket_, _out_)
	Take the slot behind a ticket. Its size is the sender's length. To withdraw
	is to claim one's own offer.

*poold_share*(_client_, _slot_, _tickets_, _count_)
	Make the slot one for reading, and give a ticket for each further reader.
	It is free once all have released it.

*poold_is_shared*(_client_, _handle_)
	Return 1 if the handle is a reader's, and 0 if not.

# CHANNELS

*poold_channel_open*(_client_, _name_, _role_, _out_)++
*poold_channel_open_with*(_client_, _name_, _role_, _options_, _out_)++
*poold_channel_close*(_channel_)
	Join a channel as *POOLD_SEND* or *POOLD_RECV*, or leave it. It is made if
	there is none.

*poold_send*(_channel_, _handle_, _length_, _timeout_ms_)++
*poold_send_slot*(_channel_, _slot_, _timeout_ms_)++
*poold_send_many*(_channel_, _slots_, _count_, _timeout_ms_, _sent_)
	Queue slots, and end their handles. If the channel stays full, the caller
	still holds them.

*poold_recv*(_channel_, _out_, _timeout_ms_)++
*poold_recv_many*(_channel_, _out_, _capacity_, _timeout_ms_, _count_)
	Wait for a slot. The second also takes as many more as are there.

*poold_channel_fd*(_channel_)
	Return a descriptor that is readable when a receive is worth trying.

*poold_channel_dropped*(_channel_)
	Return how many slots this receiver has lost to *drop_oldest*.

# TEMPLATES AND ASSEMBLIES

*poold_template_define*(_client_, _name_, _definition_)++
*poold_template_remove*(_client_, _name_)
	Give a name to a slot's first bytes and to its parts, or remove the name.

*poold_template_open*(_client_, _name_, _out_)++
*poold_template_pool*(_from_)
	Open a template, and return its pool.

*poold_acquire_template*(_from_, _out_, _options_)++
*poold_template_apply*(_from_, _handle_)
	Take a slot that starts with the template's bytes, or copy them into a held
	one.

*poold_acquire_assembly*(_client_, _sources_, _count_, _out_, _options_)++
*poold_parts*(_client_, _parent_, _out_, _capacity_, _count_)
	Take a parent and its parts, which are released with it, and list those
	parts.

# CALLBACKS

*poold_set_hooks*(_pool_, _hooks_)
	Run functions in this client when a slot is created, acquired, released or
	destroyed.

*poold_on_misuse*(_client_, _callback_, _context_)
	Call a function in the offending thread at each misuse.

# FORK

*poold_fork_keep*(_client_, _data_, _out_)++
*poold_fork_omit*(_client_, _data_)++
*poold_fork_unmap*(_mapping_)
	Let later children keep the mapping of a pool, undo that, and in such a
	child give the mapping up.

# REPORTS AND ADMINISTRATION

*poold_request_new*(_method_)++
*poold_request_set_text*(_request_, _key_, _value_)++
*poold_request_set_int*(_request_, _key_, _value_)++
*poold_request_set_handle*(_request_, _key_, _value_)++
*poold_request_set_bool*(_request_, _key_, _value_)++
*poold_request_begin_map*(_request_, _key_)++
*poold_request_end_map*(_request_)
	Build any request of the protocol. A failure is remembered, so only the run
	needs checking.

*poold_request_run*(_client_, _request_, _wait_ms_, _json_)
	Send and free the request, and give its result as JSON, which the caller
	frees.

# BINDINGS AND CALL SITES

*poold_acquire_idle_at*(_pool_, _out_, _site_)
	Take a slot only if that needs neither the daemon nor a wait. A failure is
	no audit event.

*poold_pool_of*(_client_, _handle_, _out_)
	Give the open pool that a handle belongs to.

*poold_on_wait*(_client_, _callback_, _context_)
	Have _callback_ decide, after a signal and at least every 200 ms, whether a
	waiting acquire or request goes on.

*poold_release_leaked*(_client_, _handle_)
	Release a slot that the program has lost, and have it recorded as a leak.

*poold_site_of*(_file_, _line_, _function_)
	Return a call site that lasts as long as the process.

Optimised code inlines the common case of an acquire and a release, unless
*POOLD_NO_INLINE* is defined. It works with every later library.

Each call that moves a slot is a macro, which passes its source line to a function
with one more argument. A wrapper calls these with its own caller's *POOLD_HERE*:

*poold_acquire_assembly_at*, *poold_acquire_at*,
*poold_acquire_many_at*, *poold_acquire_size_at*, *poold_acquire_start_at*,
*poold_acquire_template_at*, *poold_acquire_with_at*, *poold_claim_at*,
*poold_offer_at*, *poold_offer_slot_at*, *poold_recv_at*, *poold_recv_many_at*,
*poold_release_after_at*, *poold_release_all_at*, *poold_release_at*,
*poold_release_many_at*, *poold_release_pointer_at*, *poold_send_at*,
*poold_send_many_at*, *poold_send_slot_at*, *poold_share_at*,
*poold_try_acquire_at*, *poold_withdraw_at*.

# ERRORS

*POOLD_E_EXHAUSTED*, *POOLD_E_QUOTA*, *POOLD_E_REJECTED*
	No slot came in time; the client is over its share; the hooks rejected
	every slot.

*POOLD_E_TIMEOUT*, *POOLD_E_INTERRUPTED*
	A channel stayed empty or full, or the daemon did not answer; a signal
	ended the wait. A signal that is handled while the thread is awake between
	two sleeps does not end it: to miss none, *ppoll*(2) the descriptor of
	*poold_pending_fd* or *poold_channel_fd*.

*POOLD_E_DOUBLE_RELEASE*, *POOLD_E_STALE*, *POOLD_E_NOT_OWNER*
	The handle was released already; its slot has been issued again; it is
	another client's.

*POOLD_E_REVOKED*
	The slot's lifetime ran out, or the operator took it back. Stop using it.

*POOLD_E_INVALID*, *POOLD_E_NOT_POOLED*
	A bad handle or argument; a pointer that is in no open pool.

*POOLD_E_NOT_FOUND*, *POOLD_E_DENIED*, *POOLD_E_CONFLICT*, *POOLD_E_BUSY*
	There is no such thing; it is not allowed; it exists with another
	definition; slots are still held there.

*POOLD_E_FULL*, *POOLD_E_NO_SENDER*, *POOLD_E_PENDING*
	The channel has no room; it is empty and its senders have gone; the acquire
	still waits.

*POOLD_E_DISCONNECTED*, *POOLD_E_RESTARTED*, *POOLD_E_FORKED*
	There is no daemon; there is a new one without the old state; the client
	was inherited through a fork. Connect again.

*POOLD_E_LIMIT*, *POOLD_E_SYSTEM*
	A stated limit was reached; memory or descriptors ran out, or a system call
	failed.

*POOLD_E_PROTOCOL*, *POOLD_E_VERSION*, *POOLD_E_UNKNOWN_METHOD*, *POOLD_E_NOT_OPEN*
	A message was not understood; the two sides share no version; the daemon
	does not serve the request; a slot's pool is not open, which the library
	mends itself.

# ENVIRONMENT

These are read at connect, and ignored in a setuid or setgid program.

*POOLD_SOCKET*
	The socket, when the path is NULL. Without it,
	_$XDG_RUNTIME_DIR/poold/poold.sock_ is tried, then _/run/poold/poold.sock_.

*POOLD_CLIENT_NAME*
	Overrides the client's name.

*POOLD_ON_MISUSE*
	*abort* stops the program at a misuse.

# EXAMPLE

```
poold_client *client = NULL;
poold_pool *pool;
poold_slot slot;
if (poold_connect(NULL, NULL, &client) ||
    poold_open(client, "frames", &pool) ||
    poold_acquire(pool, &slot, 1000)) {
    fprintf(stderr, "%s\\n", poold_last_error());
} else {
    memset(slot.data, 0, slot.size);
    poold_release(client, slot.handle);
}
poold_disconnect(client);
```

# SEE ALSO

*poold*(8), *poolctl*(1), and _library.md_, _pools.md_ and _handoff.md_ in
_@DOCDIR@_
