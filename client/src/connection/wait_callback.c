#include "client/src/connection/wait_callback.h"

#include "client/src/model/client.h"
#include "proto/base/clock.h"

#define INTERVAL_MS 50

int poold_on_wait(poold_client *client, poold_wait_fn *callback, void *context)
{
    int error = client_check(client);
    if (!error)
        client->link.vigil = (struct vigil){callback, context};
    return error;
}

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
