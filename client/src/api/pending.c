/* An acquire that the program waits for in its event loop. Its descriptor watches the connection's
 * socket, and an eventfd that is signalled if another thread reads the reply. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "client/src/base/descriptor.h"
#include "client/src/slots/acquire.h"
#include "client/src/slots/brokered.h"
#include "client/src/slots/take.h"
#include "proto/base/cancel.h"

struct poold_pending {
    struct acquire_request request;
    struct exchange exchange;
    struct watcher watcher;
};

static void pending_free(poold_pending *pending, bool granted)
{
    if (pending->request.pool->client->is_ours)
        request_settle(&pending->request, granted);
    exchange_end(&pending->exchange);
    connection_unwatch(pending->exchange.connection, &pending->watcher);
    pending->request.pool->pending_acquires--;
    free(pending);
}

static int make_descriptor(poold_pending *pending)
{
    DEFER_CANCEL();
    int notify_fd = pending->exchange.notify_fd =
        descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    pending->watcher = (struct watcher){.fd = -1,
                                        .owns_source = true,
                                        .socket_events = EPOLLIN,
                                        .source = notify_fd,
                                        .source_events = EPOLLIN};
    if (notify_fd < 0)
        return error_format(E_SYSTEM, "cannot make a descriptor to wait on: %s", strerror(errno));
    connection_add_watcher(pending->exchange.connection, &pending->watcher);
    int fd = connection_watch(pending->exchange.connection, &pending->watcher);
    return fd < 0 ? fd : 0;
}

int poold_acquire_start_at(poold_pool *pool, size_t count, const poold_acquire_options *options,
                           poold_pending **out, poold_site *site)
{
    struct acquire_request request = {.pool = pool, .count = count, .timeout_ms = -1};
    int error = 0;
    if ((options && (error = request_read_options(&request, options))) ||
        (error = request_prepare(&request, CALLER(site))))
        return error;
    if (!out || !count)
        return error_set(E_INVALID, "`out` is NULL, or `count` is 0");
    *out = NULL;
    poold_pending *pending = malloc(sizeof *pending);
    if (!pending)
        return error_set(E_SYSTEM, "out of memory");
    pending->request = request;
    pool->pending_acquires++;
    brokered_begin(&pending->request, &pending->exchange, false);
    if ((error = make_descriptor(pending)) || (error = request_admit(&pending->request)) ||
        (error = exchange_send(&pending->exchange)))
        pending_free(pending, false);
    else
        *out = pending;
    return error;
}

int poold_pending_fd(const poold_pending *pending)
{
    if (!pending)
        return error_set(E_INVALID, "the pending acquire is NULL");
    return pending->watcher.fd;
}

/* If the daemon is stopped or gone, a direct pool's idle slots can be taken without it. */
static int take_without_daemon(poold_pending *pending, poold_slot *out)
{
    const poold_pool *pool = pending->request.pool;
    if (!pool->is_direct || !client_tick_is_stale(pool->client, &pool->ledger.header->tick) ||
        !request_take_idle(&pending->request, out))
        return E_PENDING;
    brokered_cancel(&pending->request, &pending->exchange, false);
    return 0;
}

int poold_pending_finish(poold_pending *pending, poold_slot *out)
{
    if (!pending)
        return error_set(E_INVALID, "the pending acquire is NULL");
    if (!out) {
        poold_pending_cancel(pending);
        return error_set(E_INVALID, "`out` is NULL");
    }
    int error = pool_check(pending->request.pool);
    if (!error)
        error = exchange_poll(&pending->exchange);
    if (!error)
        error = brokered_adopt(&pending->request, &pending->exchange, out);
    else if (error == E_DISCONNECTED)
        brokered_cancel(&pending->request, &pending->exchange, false);
    else if (error == E_PENDING && (error = take_without_daemon(pending, out)))
        return error;
    struct acquire_request request = pending->request;
    request.admitted[0] = request.admitted[1] = 0;
    pending_free(pending, !error);
    if (error)
        return error;
    return acquire_run_hooks(&request, out);
}

void poold_pending_cancel(poold_pending *pending)
{
    if (!pending)
        return;
    if (pending->request.pool->client->is_ours)
        brokered_cancel(&pending->request, &pending->exchange, true);
    pending_free(pending, false);
}
