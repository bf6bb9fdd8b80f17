/* What the library keeps for each thread: its lane of hints in every pool (poold_lane_v1), and its
 * last error. */
#pragma once

#include <poolclient.h>
#include <poolclient_inline.h>
#include <stdint.h>

/* Lane 0 is that of threads that have none yet, and stays empty. Further threads share lanes. */
#define LANES 64

struct thread {
    uint32_t serial;
    const char *last_error;
    char *error_buffer;
};

/* Initial-exec, so that reading it is one load; and small, so that dlopen finds room for it. */
extern _Thread_local struct thread this_thread
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* Gives the thread a lane, if it has none. */
void thread_claim_lane(void);

void thread_watch_exit(void);
