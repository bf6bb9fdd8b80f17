/* A held slot's descriptor and offset, for interfaces that take memory that way. */
#include "client/src/model/pool.h"
#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"
#include "proto/base/cancel.h"

static int ask_daemon(poold_pool *pool, bool read_only, struct slot_descriptor *descriptor)
{
    struct exchange open;
    pool_begin_exchange(pool, &open, "open");
    put_bool(&open.request, "extra", true);
    put_bool(&open.request, "read_only", read_only);
    forks_hold();
    int error = client_run_for_fds(pool->client, &open);
    if (!error && !(error = exchange_check_fds(&open, 1)))
        slot_descriptor_adopt(descriptor, open.fds.fds[--open.fds.count]);
    exchange_end(&open);
    forks_allow();
    return error;
}

static int open_once(poold_pool *pool, bool read_only, struct slot_descriptor *descriptor)
{
    DEFER_CANCEL();
    slot_descriptors_prepare();
    pthread_mutex_lock(&pool->client->catalog_lock);
    int error = descriptor->is_open ? 0 : ask_daemon(pool, read_only, descriptor);
    pthread_mutex_unlock(&pool->client->catalog_lock);
    return error;
}

int poold_slot_fd(poold_client *client, poold_handle handle, int *fd, uint64_t *offset)
{
    poold_slot slot;
    int error = client_check_args(client, fd && offset, "`fd` or `offset` is NULL");
    if (error)
        return error;
    *fd = -1;
    if ((error = handle_resolve(client, handle, &slot, NULL, 0, NULL)))
        return release_if_revoked(client, handle, error);
    poold_pool *pool = client->pools[handle_pool(handle)];
    if (!pool)
        return error_set(E_INVALID, "not a handle of an open pool");
    const struct ledger *ledger = &pool->ledger;
    bool read_only =
        pool->is_read_only || ledger_is_reference(ledger, handle_index(ledger, handle));
    struct slot_descriptor *descriptor = read_only ? &pool->for_reading : &pool->for_writing;
    if (!descriptor->is_open && (error = open_once(pool, read_only, descriptor)))
        return error;
    *fd = descriptor->fd;
    *offset = (uint64_t)((uint8_t *)slot.data - ledger->data);
    return 0;
}
