#include "client/src/connection/wait.h"

#include "proto/base/clock.h"

#define CALLBACK_INTERVAL_MS 50

static bool callback_is_due(struct wait *wait, bool was_signalled)
{
    int64_t now = clock_ms();
    bool is_due = was_signalled || (wait->callback_due && now >= wait->callback_due);
    if (is_due || !wait->callback_due)
        wait->callback_due = now + CALLBACK_INTERVAL_MS;
    return is_due;
}

static int ask_callback(struct wait *wait, int error)
{
    const struct connection *connection = wait->connection;
    if (!connection->wait_callback || !callback_is_due(wait, error))
        return error;
    error = connection->wait_callback(connection->wait_context) ? E_INTERRUPTED : 0;
    return connection->fd < 0 ? E_FORKED : error;
}

static void abandon(void *argument)
{
    const struct wait *wait = argument;
    if (wait->abandon && wait->connection->fd >= 0)
        wait->abandon(wait->context);
}

int wait_after_sleep(struct wait *wait, int error)
{
    volatile int result = error;         /* the next line may be a setjmp() */
    pthread_cleanup_push(abandon, wait); /* the thread may also end in the callback */
    pthread_testcancel();
    result = ask_callback(wait, result);
    pthread_cleanup_pop(0);
    if (result != E_FORKED && wait_check(wait))
        return E_ABORTED;
    return error_set_code(result);
}
