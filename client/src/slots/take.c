#include "client/src/slots/take.h"

#include "client/src/base/error.h"
#include "client/src/connection/wait_callback.h"
#include "client/src/model/context.h"
#include "client/src/slots/brokered.h"
#include "client/src/slots/quota.h"
#include "client/src/slots/resolve.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

static bool take(const struct wish *wish, const struct ledger_context *context, poold_slot *out)
{
    poold_pool *pool = wish->pool;
    const struct ledger *ledger = &pool->ledger;
    if (!slots_take(context, (struct handle_array){&out->handle, sizeof *out, wish->count}))
        return false;

    struct preparation how = {.ttl_ms = wish->ttl_ms};
    if (wish->from)
        how = (struct preparation){wish->ttl_ms, wish->from->id, false, wish->from->bytes,
                                   wish->from->size};
    size_t fill = slot_fill_size(ledger, &how);
    pool_prefault(pool, load_relaxed(&ledger->header->prefault));
    for (size_t i = 0; i < wish->count; i++) {
        uint32_t index = handle_index(ledger, out[i].handle);
        pool_enter_slot(pool, index);
        slot_prepare(context, out[i].handle, &how);
        if (fill)
            slot_fill(ledger, index, &how, 0, fill);
        out[i] = pool_slot(pool, out[i].handle);
        if (pool->hooks.create &&
            !(load_relaxed(&ledger->cold_records[index].marks) & MARK_CREATED))
            out[i].tag = TAG_NEEDS_CREATE;
    }
    return true;
}

bool wish_take_idle(const struct wish *wish, poold_slot *out)
{
    struct ledger_context context = pool_context(wish->pool, wish->site);
    return !(load_relaxed(&context.ledger->header->features) & FEATURE_CLOSED) &&
           take(wish, &context, out);
}

static int report_exhausted(const struct wish *wish, const char *message)
{
    report_failure(wish, wish->pool, wish->count);
    /* Naming the pool may allocate, which only a call that may wait can afford. */
    return wish->timeout_ms && !wish->growth_failed && !wish->is_quiet
               ? error_format(E_EXHAUSTED, "pool \"%s\": %s", wish->pool->name, message)
               : error_set(E_EXHAUSTED, message);
}

#define NONE_FREE "no slot is free; `poolctl why` says who has them"

/* One look at the pool, and at the daemon if the pool may grow. E_EXHAUSTED means "wait". */
static int attempt(struct wish *wish, const struct ledger_context *context, poold_slot *out,
                   int64_t *ask_at)
{
    const struct ledger_header *header = context->ledger->header;
    if (load_relaxed(&header->features) & FEATURE_CLOSED)
        return error_set(E_NOT_FOUND, "the pool is being destroyed, or has been");
    if (take(wish, context, out))
        return 0;
    if (wish->never_blocks)
        return E_EXHAUSTED;
    /* It may just have grown to its limit, so look again. */
    if (!atomic_load(&header->can_grow))
        return take(wish, context, out) ? 0 : E_EXHAUSTED;
    if (*ask_at && clock_ms() < *ask_at)
        return E_EXHAUSTED;
    if (!wish->deadline)
        wish->deadline = deadline_after(wish->timeout_ms);
    int error = brokered_acquire(wish, out, true);
    wish->growth_failed = error == E_EXHAUSTED;
    if (error == E_PENDING)
        error = take(wish, context, out) ? 0 : E_EXHAUSTED;
    if (error)
        *ask_at = clock_ms() + WAKE_RECHECK_MS;
    return error;
}

/* Without the daemon the pool cannot grow, but other clients can still release. */
static bool is_worth_waiting(int error)
{
    return error == E_EXHAUSTED || error == E_DISCONNECTED || error == E_TIMEOUT;
}

static int wait_for_slots(struct wish *wish, const struct ledger_context *context, poold_slot *out,
                          int64_t ask_at)
{
    const struct ledger *ledger = context->ledger;
    if (!wish->deadline)
        wish->deadline = deadline_after(wish->timeout_ms);
    int64_t since = clock_ns(CLOCK_MONOTONIC), deadline = wish->deadline;
    struct journal_wait *wait =
        journal_begin_wait(wish->pool->client->journal, wish->pool->id, wish->site,
                           (uint32_t)wish->count, load_relaxed(&ledger->header->tick));
    atomic_fetch_add(&ledger->header->sleepers, 1);
    const struct link *link = &wish->pool->client->link;
    int64_t due = 0;
    int error = 0;
    for (bool in_vain = false;;) {
        uint32_t ticket = wake_arm(ledger, WANTED_BY_CLIENT);
        int left = deadline_left(deadline);
        error = attempt(wish, context, out, &ask_at);
        if (is_worth_waiting(error) &&
            client_look_out(wish->pool->client, &ledger->header->tick, in_vain))
            error = E_RESTARTED;
        if (!is_worth_waiting(error) || !left)
            break;
        error = error_plain(wake_sleep(ledger, ticket, deadline_left(deadline)));
        if (vigil_is_due(&link->vigil, error, &due) && (error = vigil_ask(link)) == E_FORKED)
            return error;
        if (error)
            break;
        in_vain = atomic_load(&ledger->header->wake_sequence) == ticket;
    }
    atomic_fetch_sub(&ledger->header->sleepers, 1);
    journal_end_wait(wait);
    ledger_count_wait(ledger, clock_ns(CLOCK_MONOTONIC) - since);
    return error;
}

static int obtain_directly(struct wish *wish, poold_slot *out)
{
    struct ledger_context context = pool_context(wish->pool, wish->site);
    struct ledger_header *header = context.ledger->header;
    int64_t ask_at = 0;
    if (wish->count > load_relaxed(&header->max_slots) &&
        !(load_relaxed(&header->features) & FEATURE_CLOSED))
        return report_exhausted(wish, "that is more slots than the pool's max_slots");
    int error = attempt(wish, &context, out, &ask_at);
    if (is_worth_waiting(error) && wish->timeout_ms)
        error = wait_for_slots(wish, &context, out, ask_at);
    if (error != E_EXHAUSTED)
        return error;
    if (client_look_out(wish->pool->client, &header->tick, false))
        return E_RESTARTED;
    if (wish->never_blocks && atomic_load(&header->can_grow) &&
        !atomic_exchange(&header->grow_wanted, 1))
        context.hooks->notify_daemon(&context);
    return report_exhausted(wish, wish->growth_failed ? this_thread.last_error : NONE_FREE);
}

int wish_obtain(struct wish *wish, poold_slot *out)
{
    int error = wish_admit(wish);
    if (error)
        return error;
    if (wish->pool->is_direct && !wish->is_assembly)
        error = obtain_directly(wish, out);
    else
        error = brokered_acquire(wish, out, wish->is_quiet);
    if (error != E_FORKED)
        wish_settle(wish, !error);
    return error;
}
