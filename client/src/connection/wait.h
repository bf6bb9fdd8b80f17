/* What can end a long wait early: a signal, the poold_on_wait() callback, an interrupt from another
 * thread, or pthread_cancel(). Every such wait sleeps for at most WAKE_RECHECK_MS at a time, and
 * calls wait_after_sleep() in between. */
#pragma once

#include "client/src/base/error.h"
#include "client/src/connection/connection.h"

/* One call's waiting, on its stack. */
struct wait {
    const struct connection *connection;
    /* Counts the interrupts and resumes of a pool or channel, so it is odd from one to the other.
     * It may be NULL. */
    const _Atomic uint32_t *interrupts;
    uint32_t seen; /* its value when the call began */
    /* If the thread is cancelled, this runs in place of the rest of the call. It may be NULL. */
    void (*abandon)(void *context);
    void *context;
    int64_t callback_due;
};

static inline bool is_interrupted(const _Atomic uint32_t *interrupts)
{
    return atomic_load_explicit(interrupts, memory_order_relaxed) & 1;
}

/* Call at the start of a call. One with a timeout of 0 cannot be interrupted. */
static inline struct wait wait_begin(const struct connection *connection,
                                     const _Atomic uint32_t *interrupts, int timeout_ms)
{
    if (!timeout_ms)
        return (struct wait){.connection = connection};
    return (struct wait){.connection = connection, .interrupts = interrupts, .seen = *interrupts};
}

/* Gives E_ABORTED if there has been an interrupt during the call, even one that was undone. Check
 * after arming a doorbell, since an interrupter counts first and then rings. */
static inline int wait_check(const struct wait *wait)
{
    bool is_aborted = wait->interrupts && (wait->seen & 1 || *wait->interrupts != wait->seen);
    return error_set_code(is_aborted ? E_ABORTED : 0);
}

/* Call with no lock held, after a sleep that returned 0 or E_INTERRUPTED. This is the library's
 * cancellation point. Returns 0 to go on waiting, or sets and returns an error. If the callback
 * forks, the child gets E_FORKED, and must return without touching the connection or shared
 * memory. */
int wait_after_sleep(struct wait *wait, int error);
