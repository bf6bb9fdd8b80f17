/* One request and its reply; and notifications, which have none. */
#pragma once

#include "client/src/connection/connection.h"

void exchange_begin(struct exchange *exchange, struct connection *connection, const char *method);
/* These return 0 or an error, and set the thread's last error. */
int exchange_send(struct exchange *exchange);
/* Waits `wait_ms` (-1: for ever) more than the request timeout. If that is not 0, a signal ends the
 * wait, or the vigil if there is one. */
int exchange_wait(struct exchange *exchange, int wait_ms);
int exchange_run(struct exchange *exchange, int wait_ms);
/* The same, for a request that must not go on unseen. A signal has the daemon call it off, and the
 * result is then the daemon's: E_INTERRUPTED, or the outcome if it was too late for that. One that
 * gets no answer is called off too. */
int exchange_run_or_cancel(struct exchange *exchange, int wait_ms);
/* Reads what has come, without waiting: E_PENDING if that does not include the reply. */
int exchange_poll(struct exchange *exchange);
/* It will not be sent, or sent again. True if a daemon may have seen it. */
bool exchange_withdraw(struct exchange *exchange);
/* Call after reading the result: E_PROTOCOL if it lacked something. */
int exchange_check(struct exchange *exchange);
/* The keys of the daemon's error; empty unless it answered with one.  */
struct reader exchange_error(const struct exchange *exchange, struct failure *failure);
/* A reply that comes later is dropped. */
void exchange_end(struct exchange *exchange);
/* Runs and ends an exchange whose result does not matter. */
int exchange_finish(struct exchange *exchange, int wait_ms);
/* Sends and ends one that must arrive, and waits for no reply. */
void exchange_post(struct exchange *exchange);
/* Starts a notification, to which the caller adds the arguments. */
void notice_begin(struct writer *notice, const char *method);
/* Frees it. False if it could not be sent within `timeout_ms`. */
bool notice_send(struct connection *connection, struct writer *notice, int timeout_ms);
