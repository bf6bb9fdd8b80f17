#include "client/src/connection/wait_callback.h"

#include "client/src/base/error.h"
#include "proto/base/clock.h"

#define INTERVAL_MS 50

int vigil_sleep_ms(const struct vigil *vigil, int timeout_ms)
{
    return vigil->callback && (timeout_ms < 0 || timeout_ms > INTERVAL_MS) ? INTERVAL_MS
                                                                           : timeout_ms;
}

bool vigil_is_due(const struct vigil *vigil, int error, int64_t *due)
{
    if (!vigil->callback || (error && error != E_INTERRUPTED))
        return false;
    int64_t now = clock_ms();
    bool is_due = error || (*due && now >= *due);
    if (is_due || !*due)
        *due = now + INTERVAL_MS;
    return is_due;
}

int vigil_ask(const struct link *link)
{
    int ends = link->vigil.callback(link->vigil.context);
    if (link->fd < 0)
        return error_plain(E_FORKED);
    return ends ? error_plain(E_INTERRUPTED) : 0;
}
