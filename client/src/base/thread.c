#include "client/src/base/thread.h"

#include <poolclient.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/text.h"
#include "proto/ledger/hints.h"

#define X(name, value, code, text) static_assert(POOLD_E_##name == (value), "one numbering");
ERROR_MAP(X)
#undef X

_Thread_local struct thread this_thread;
__thread uint32_t poold_lane_v1 __attribute__((tls_model("initial-exec")));

static _Atomic uint32_t lane_users[LANES];
static _Atomic uint32_t last_serial;
static pthread_key_t exit_key;
static bool has_exit_key;

static void on_thread_exit(void *value)
{
    (void)value;
    if (poold_lane_v1)
        lane_users[poold_lane_v1 / sizeof(struct hints)]--;
    free(this_thread.error_buffer);
    this_thread = (struct thread){0};
    poold_lane_v1 = 0;
}

/* At load, since making a key on first use would take a lock there. */
__attribute__((constructor)) static void make_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static void watch_for_exit(void)
{
    if (has_exit_key)
        pthread_setspecific(exit_key, &this_thread);
}

static uint32_t claim_lane(void)
{
    for (uint32_t lane = 1; lane < LANES; lane++) {
        uint32_t unused = 0;
        if (atomic_compare_exchange_strong(&lane_users[lane], &unused, 1))
            return lane;
    }
    uint32_t shared = 1 + this_thread.serial % (LANES - 1);
    lane_users[shared]++;
    return shared;
}

void thread_enrol(void)
{
    if (poold_lane_v1)
        return;
    this_thread.serial = ++last_serial;
    poold_lane_v1 = claim_lane() * (uint32_t)sizeof(struct hints);
    watch_for_exit();
}

int error_from(const struct failure *failure)
{
    if (!this_thread.error_buffer) {
        this_thread.error_buffer = malloc(sizeof failure->message);
        watch_for_exit();
    }
    if (!this_thread.error_buffer)
        return error_plain(failure->code);
    return error_set(failure->code, text_clean(this_thread.error_buffer, sizeof failure->message,
                                               failure->message));
}

int error_format(int error, const char *format, ...)
{
    struct failure failure = {.code = error};
    va_list args;
    va_start(args, format);
    vsnprintf(failure.message, sizeof failure.message, format, args);
    va_end(args);
    error_from(&failure);
    return error;
}

const char *poold_strerror(int error)
{
    return error_text(error);
}

const char *poold_last_error(void)
{
    return this_thread.last_error ? this_thread.last_error : "no error";
}

const char *poold_version(void)
{
    return POOLD_VERSION;
}
