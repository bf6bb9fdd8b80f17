#include "client/src/connection/wait_callback.h"

#include "client/src/base/error.h"
#include "proto/base/clock.h"

#define INTERVAL_MS 50

int wait_callback_sleep_ms(const struct connection *connection, int timeout_ms)
{
    return connection->wait_callback ? timeout_at_most(timeout_ms, INTERVAL_MS) : timeout_ms;
}

bool wait_callback_is_due(const struct connection *connection, int error, int64_t *due)
{
    if (!connection->wait_callback || (error && error != E_INTERRUPTED))
        return false;
    int64_t now = clock_ms();
    bool is_due = error || (*due && now >= *due);
    if (is_due || !*due)
        *due = now + INTERVAL_MS;
    return is_due;
}

int wait_callback_run(const struct connection *connection)
{
    int error = connection->wait_callback(connection->wait_context) ? E_INTERRUPTED : 0;
    return error_set_code(connection->fd < 0 ? E_FORKED : error);
}
