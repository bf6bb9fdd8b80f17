#include "client/src/connection/wait_callback.h"

#include "client/src/base/error.h"
#include "proto/base/clock.h"

#define INTERVAL_MS 50

int wait_callback_sleep_ms(const struct wait_callback *wait_callback, int timeout_ms)
{
    return wait_callback->callback && (timeout_ms < 0 || timeout_ms > INTERVAL_MS) ? INTERVAL_MS
                                                                                   : timeout_ms;
}

bool wait_callback_is_due(const struct wait_callback *wait_callback, int error, int64_t *due)
{
    if (!wait_callback->callback || (error && error != E_INTERRUPTED))
        return false;
    int64_t now = clock_ms();
    bool is_due = error || (*due && now >= *due);
    if (is_due || !*due)
        *due = now + INTERVAL_MS;
    return is_due;
}

int wait_callback_run(const struct connection *connection)
{
    int ends = connection->wait_callback.callback(connection->wait_callback.context);
    if (connection->fd < 0)
        return error_set_code(E_FORKED);
    return ends ? error_set_code(E_INTERRUPTED) : 0;
}
