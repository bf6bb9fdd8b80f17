/* Keeps pthread_cancel() from acting in the middle of a step. Most system calls that take a
 * descriptor are cancellation points, so every function of the library that makes one needs this,
 * itself or in its caller. Only wait_after_sleep() lets a cancellation act. */
#pragma once

#include <pthread.h>

static inline int cancel_defer(void)
{
    int before = PTHREAD_CANCEL_ENABLE;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

static inline void cancel_restore(const int *before)
{
    pthread_setcancelstate(*before, NULL);
}

/* Defers cancellation until the end of the block. */
#define DEFER_CANCEL() \
    __attribute__((cleanup(cancel_restore), unused)) int cancel_state_ = cancel_defer()
