#include "client/src/slots/acquire.h"

#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"
#include "client/src/slots/take.h"

/* Rejected slots stay held until the end, or the same one would be taken again. */
#define REJECTS_MOST 256

static void mark_created(poold_pool *pool, poold_handle handle)
{
    if (pool->is_direct) {
        store_relaxed(&pool->ledger.cold_records[handle_index(&pool->ledger, handle)].marks,
                      MARK_CREATED);
        return;
    }
    struct exchange created;
    handle_begin_exchange(pool->client, handle, &created, "created");
    exchange_post(&created);
}

static bool accept_slot(poold_pool *pool, poold_slot *slot, void *argument)
{
    const poold_hooks *hooks = &pool->hooks;
    bool needs_create = slot->tag == TAG_NEEDS_CREATE && hooks->create;
    slot->tag = 0;
    if (needs_create && hooks->create(slot, hooks->context))
        return false;
    if (needs_create) /* marked last, so that the hook runs again if this client is killed */
        mark_created(pool, slot->handle);
    return !hooks->acquire || !hooks->acquire(slot, argument, hooks->context);
}

/* A unit is one slot, or a whole assembly. */
static bool accept_unit(const struct acquire_request *unit, poold_slot *slots)
{
    poold_client *client = unit->pool->client;
    for (size_t i = 0; i < unit->count; i++) {
        if (!accept_slot(client->pools[handle_pool(slots[i].handle)], &slots[i], unit->argument)) {
            release_run_hooks(client, slots, i);
            return false;
        }
    }
    return true;
}

struct rejects {
    poold_handle handles[REJECTS_MOST];
    size_t count;
};

static int find_acceptable(struct acquire_request *unit, poold_slot *slots, struct rejects *rejects)
{
    int error = 0;
    while (!error && !accept_unit(unit, slots)) {
        rejects->handles[rejects->count++] = slots[0].handle;
        if (rejects->count == REJECTS_MOST)
            return E_REJECTED;
        error = request_take(unit, slots);
    }
    return error == E_EXHAUSTED ? E_REJECTED : error;
}

int acquire_run_hooks(const struct acquire_request *request, poold_slot *out)
{
    poold_client *client = request->pool->client;
    if (!load_relaxed(&client->has_hooks))
        return 0;
    struct acquire_request unit = *request;
    unit.count = request->is_assembly ? request->count : 1;
    unit.timeout_ms = 0;
    unit.wait.interrupts = NULL;
    unit.is_quiet = true;

    struct rejects rejects;
    size_t accepted = 0;
    int error = 0;
    rejects.count = 0;
    if (request->from) /* a hook may take long, and the slots that are held keep only pools */
        retirement_pin(&request->from->retirement);
    while (accepted < request->count && !(error = find_acceptable(&unit, out + accepted, &rejects)))
        accepted += unit.count;
    if (request->from)
        retirement_unpin(&request->from->retirement);
    while (rejects.count)
        release_unhooked(client, rejects.handles[--rejects.count], request->site);
    if (accepted == request->count)
        return 0;

    release_run_hooks(client, out, accepted);
    for (size_t i = 0; i < request->count; i++) {
        if (!request->is_assembly && i != accepted)
            release_unhooked(client, out[i].handle, request->site);
        out[i] = (poold_slot){0};
    }
    if (error != E_QUOTA)
        return error_set_code(error);
    return error_set(error,
                     "a hook rejected a slot, and per_client_max leaves no room to try another");
}

int acquire(struct acquire_request *request, poold_slot *out, struct caller caller)
{
    int error = request_prepare(request, caller);
    if (error || request->count == 0)
        return error;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    poold_pool *pool = request->pool;
    request->wait = wait_begin(&pool->client->connection, &pool->interrupts, request->timeout_ms);
    if ((error = wait_check(&request->wait)) || (error = request_take(request, out)))
        return error;
    return acquire_run_hooks(request, out);
}
