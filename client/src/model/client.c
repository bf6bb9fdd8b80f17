#include "client/src/model/client.h"

#include <string.h>

#include "client/src/connection/input.h"
#include "proto/base/clock.h"

#define STALE_TICKS 10

int client_check_current(const poold_client *client)
{
    int error = client_check(client);
    if (!error && client->was_restarted)
        return error_set_code(E_RESTARTED);
    return error;
}

static int64_t daemon_time(const poold_client *client)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / 1000000 + client->clock_offset_ms;
}

static bool is_stale(const _Atomic uint32_t *tick, int64_t now)
{
    return (int32_t)((uint32_t)(now / TICK_MS) - load_relaxed(tick)) > STALE_TICKS;
}

bool client_tick_is_stale(const poold_client *client, const _Atomic uint32_t *tick)
{
    return is_stale(tick, daemon_time(client));
}

int client_detect_restart(poold_client *client, const _Atomic uint32_t *tick, bool was_not_woken)
{
    int64_t now = daemon_time(client);
    if (was_not_woken ||
        (is_stale(tick, now) && now - load_relaxed(&client->probed_at) >= TICK_MS)) {
        store_relaxed(&client->probed_at, now);
        input_probe(&client->connection, was_not_woken);
    }
    return error_set_code(client->was_restarted ? E_RESTARTED : 0);
}

uint64_t client_catalog_epoch(const poold_client *client)
{
    static _Atomic uint64_t never_the_same;
    if (!client->journal)
        return ++never_the_same;
    return atomic_load(&client->journal->catalog_epoch) + UINT64_C(1);
}

int client_run_for_fds(poold_client *client, struct exchange *exchange)
{
    put_uint(&exchange->request, "receipt", client->receipt);
    int error = exchange_run(exchange);
    client->receipt = get_uint(exchange->result, "receipt", 0, UINT64_MAX, client->receipt);
    return error;
}

void client_post(poold_client *client, struct exchange *exchange)
{
    exchange_post(exchange);
    input_probe(&client->connection, false);
    client->retired.has_any = true;
}

void client_put_deadline(const poold_client *client, struct exchange *exchange)
{
    int64_t allowed_ms = client->connection.timeout_ms * INT64_C(3) / 4; /* leaves time to reply */
    if (client->journal) /* otherwise the daemon's clock is not known */
        put_int(&exchange->request, "not_after", clock_ms() + client->clock_offset_ms + allowed_ms);
    exchange->needs_known_outcome = true;
}

int copy_sized(void *ours, size_t our_size, const void *theirs)
{
    size_t size = theirs ? *(const size_t *)theirs : 0;
    memset(ours, 0, our_size);
    if (theirs && (size < sizeof size || size > 4096))
        return error_set(E_INVALID, "the struct's `size` must be set to its sizeof");
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return error_set(E_VERSION, "the struct sets a field that this library does not know");
    if (size)
        memcpy(ours, theirs, size < our_size ? size : our_size);
    return 0;
}
