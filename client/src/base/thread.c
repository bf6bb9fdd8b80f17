#include "client/src/base/thread.h"

#include <pthread.h>
#include <stdlib.h>

#include "proto/ledger/hints.h"

_Thread_local struct thread this_thread;
__thread uint32_t poold_lane_v1 THREAD_MODEL;
__thread size_t poold_thread_v2 THREAD_MODEL;

static _Atomic uint32_t lane_users[LANES];
static _Atomic uint32_t last_serial;
static pthread_key_t exit_key;
static _Atomic bool has_exit_key;

static void on_thread_exit(void *value)
{
    (void)value;
    if (poold_lane_v1)
        lane_users[poold_lane_v1 / sizeof(struct hints)]--;
    free(this_thread.error_buffer);
    free(this_thread.places);
    this_thread = (struct thread){0};
    poold_lane_v1 = poold_thread_v2 = 0;
}

/* This runs at load, since making the key on first use would put a lock into that call. */
__attribute__((constructor)) static void make_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

/* A plugin that has the static library in it can be unloaded, and on_thread_exit() with it. This
 * runs after the plugin's own destructors. The buffers of other living threads are lost. */
__attribute__((destructor(101))) static void delete_exit_key(void)
{
    if (atomic_exchange(&has_exit_key, false))
        pthread_key_delete(exit_key);
    on_thread_exit(NULL);
}

void thread_watch_exit(void)
{
    if (has_exit_key)
        pthread_setspecific(exit_key, &this_thread);
}

static uint32_t choose_lane(void)
{
    for (uint32_t lane = 1; lane < LANES; lane++) {
        uint32_t unused = 0;
        if (atomic_compare_exchange_strong(&lane_users[lane], &unused, 1)) {
            poold_thread_v2 = lane * sizeof(struct pool_thread);
            return lane;
        }
    }
    uint32_t shared = 1 + this_thread.serial % (LANES - 1);
    lane_users[shared]++;
    return shared;
}

void thread_claim_lane(void)
{
    if (poold_lane_v1)
        return;
    this_thread.serial = ++last_serial;
    poold_lane_v1 = choose_lane() * (uint32_t)sizeof(struct hints);
    thread_watch_exit();
}

bool thread_is_alone(void)
{
    uint32_t users = 0;
    for (uint32_t lane = 1; lane < LANES; lane++)
        users += lane_users[lane];
    return poold_lane_v1 && users == 1;
}
