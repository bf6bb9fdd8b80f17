/* One request to the daemon and its reply: begin it, put the arguments, run it, read the result and
 * end it. The calls that return an int return 0 or an error, and set the thread's last error. */
#pragma once

#include "client/src/connection/wait.h"

void exchange_begin(struct exchange *exchange, struct connection *connection, const char *method);
/* Sends the request, and waits up to the request timeout for the reply. */
int exchange_run(struct exchange *exchange);
/* Call after reading the result. Fails with E_PROTOCOL if a value in it was missing or wrong. */
int exchange_check(struct exchange *exchange);
/* Fails, with the cause, unless the reply has brought this many descriptors. */
int exchange_check_fds(const struct exchange *exchange, size_t count);
/* Reads the keys of the daemon's error. It is empty unless the daemon answered with one. */
struct reader exchange_error(struct exchange *exchange);
/* Frees the exchange. A reply that comes later is dropped. */
void exchange_end(struct exchange *exchange);
/* Runs and ends an exchange whose result does not matter. */
int exchange_finish(struct exchange *exchange);
/* Sends and ends an exchange that must arrive, without waiting for its reply. */
void exchange_post(struct exchange *exchange);

int exchange_send(struct exchange *exchange);
/* Waits `wait_ms` (-1: for ever) longer than the request timeout. An interrupt of the exchange's
 * `wait` ends it. Unless `wait_ms` is 0, so does all else in wait.h. */
int exchange_wait(struct exchange *exchange, int wait_ms);
/* Reads what has come, without waiting. Returns E_PENDING if the reply is not among it. */
int exchange_poll(struct exchange *exchange);
/* Stops the request from being sent, or sent again. True if a daemon may have seen it. */
bool exchange_withdraw(struct exchange *exchange);
/* Sends and waits, for a request that must not go on once its caller has left. After a signal it
 * asks the daemon to cancel, and returns the daemon's answer: E_INTERRUPTED, or the outcome if it
 * was too late. A request that gets no answer is cancelled too. If the thread is cancelled, it
 * also ends the exchange and frees `memory`, which may be NULL. */
int exchange_run_or_cancel(struct exchange *exchange, int wait_ms, void *memory);
/* Wakes the threads that wait for a reply, and whose wait has these `interrupts`. */
void exchanges_interrupt(struct connection *connection, const _Atomic uint32_t *interrupts);
