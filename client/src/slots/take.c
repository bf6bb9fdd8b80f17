#include "client/src/slots/take.h"

#include "client/src/model/context.h"
#include "client/src/slots/brokered.h"
#include "client/src/slots/resolve.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

#define NONE_FREE "no slot is free; `poolctl why` says who has them"

/* Returns 0 or E_EXHAUSTED, and sets no error. */
static int take_from_ledger(const struct acquire_request *request,
                            const struct ledger_context *context, poold_slot *out)
{
    poold_pool *pool = request->pool;
    const struct ledger *ledger = &pool->ledger;
    if (!slots_take(context, (struct handle_array){&out->handle, sizeof *out, request->count}))
        return E_EXHAUSTED;

    struct preparation how = {.ttl_ms = request->ttl_ms};
    if (request->from)
        how = (struct preparation){request->ttl_ms, request->from->id, false, request->from->bytes,
                                   request->from->size};
    size_t fill = slot_fill_size(ledger, &how);
    pool_prefault(pool, load_relaxed(&ledger->header->prefault));
    for (size_t i = 0; i < request->count; i++) {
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
    return 0;
}

bool request_take_idle(const struct acquire_request *request, poold_slot *out)
{
    struct ledger_context context = pool_context(request->pool, request->site);
    return !(load_relaxed(&context.ledger->header->features) & FEATURE_CLOSED) &&
           take_from_ledger(request, &context, out) == 0;
}

static int report_exhausted(const struct acquire_request *request, const char *message)
{
    request_report_failure(request, request->pool, request->count);
    /* Naming the pool may allocate, which only a call that may wait can afford. */
    if (request->timeout_ms && !request->growth_failed && !request->is_quiet)
        return error_format(E_EXHAUSTED, "pool \"%s\": %s", request->pool->name, message);
    return error_set(E_EXHAUSTED, message);
}

/* Tries the ledger again after each message that this client can drop for a lossy receiver. */
static int take_by_dropping(const struct acquire_request *request,
                            const struct ledger_context *context, poold_slot *out)
{
    bool (*drop)(poold_pool *) = request->pool->client->drop_lossy;
    int error = take_from_ledger(request, context, out);
    for (int drops = 0; error && drop && drops < LIMIT_REFERENCES && drop(request->pool); drops++)
        error = take_from_ledger(request, context, out);
    return error;
}

/* Tries the ledger, and then the daemon if that could help. E_EXHAUSTED means "wait". */
static int try_once(struct acquire_request *request, const struct ledger_context *context,
                    poold_slot *out, int64_t *ask_at)
{
    struct ledger_header *header = context->ledger->header;
    if (load_relaxed(&header->features) & FEATURE_CLOSED)
        return error_set(E_NOT_FOUND, "the pool is being destroyed, or has been");
    if (take_from_ledger(request, context, out) == 0)
        return 0;
    /* Growing comes before dropping. The pool may just have grown to its limit, so look again. */
    uint32_t help = atomic_load(&header->can_grow);
    bool may_ask = help && !request->never_blocks && (!*ask_at || clock_ms() >= *ask_at);
    int error =
        help != CAN_GROW || !may_ask ? take_by_dropping(request, context, out) : E_EXHAUSTED;
    if (request->never_blocks && (error ? help : help == CAN_GROW) &&
        !atomic_exchange(&header->grow_wanted, 1))
        context->hooks->notify_daemon(context);
    if (!error || !may_ask)
        return error;
    if (!request->deadline)
        request->deadline = deadline_after(request->timeout_ms);
    request_pin(request);
    error = brokered_acquire(request, out, true);
    request->growth_failed = error == E_EXHAUSTED;
    if (error == E_PENDING)
        error = take_from_ledger(request, context, out);
    if (error)
        *ask_at = clock_ms() + WAKE_RECHECK_MS;
    return error;
}

/* Without the daemon the pool cannot grow, but other clients can still release. */
static bool is_worth_waiting(int error)
{
    return error == E_EXHAUSTED || error == E_DISCONNECTED || error == E_TIMEOUT;
}

/* A thread's place among a direct pool's waiters. */
struct sleeper {
    struct acquire_request *request;
    struct journal_wait *entry;
    int64_t since;
};

static void sleeper_leave(const struct sleeper *sleeper)
{
    const struct ledger *ledger = &sleeper->request->pool->ledger;
    atomic_fetch_sub(&ledger->header->sleepers, 1);
    journal_end_wait(sleeper->entry);
    ledger_count_wait(ledger, clock_ns(CLOCK_MONOTONIC) - sleeper->since);
}

static void sleeper_abandon(void *context)
{
    const struct sleeper *sleeper = context;
    sleeper_leave(sleeper);
    request_settle(sleeper->request, false);
}

static int wait_for_slots(struct acquire_request *request, const struct ledger_context *context,
                          poold_slot *out, int64_t ask_at)
{
    const struct ledger *ledger = context->ledger;
    request_pin(request);
    if (!request->deadline)
        request->deadline = deadline_after(request->timeout_ms);
    int64_t deadline = request->deadline;
    struct sleeper sleeper = {.request = request, .since = clock_ns(CLOCK_MONOTONIC)};
    sleeper.entry =
        journal_begin_wait(request->pool->client->journal, request->pool->id, request->site,
                           (uint32_t)request->count, load_relaxed(&ledger->header->tick));
    atomic_fetch_add(&ledger->header->sleepers, 1);
    struct wait wait = request->wait;
    wait.abandon = sleeper_abandon;
    wait.context = &sleeper;
    int error = 0;
    for (bool was_not_woken = false;;) {
        uint32_t sequence = wake_arm(ledger, WANTED_BY_CLIENT);
        int left = deadline_left(deadline);
        error = try_once(request, context, out, &ask_at);
        if (is_worth_waiting(error) &&
            client_detect_restart(request->pool->client, &ledger->header->tick, was_not_woken))
            error = E_RESTARTED;
        if (!is_worth_waiting(error) || !left || (error = wait_check(&wait)))
            break;
        error = wait_after_sleep(&wait, wake_sleep(ledger, sequence, deadline_left(deadline)));
        if (error == E_FORKED)
            return error;
        if (error)
            break;
        was_not_woken = atomic_load(&ledger->header->wake_sequence) == sequence;
    }
    sleeper_leave(&sleeper);
    return error;
}

static int take_directly(struct acquire_request *request, poold_slot *out)
{
    struct ledger_context context = pool_context(request->pool, request->site);
    struct ledger_header *header = context.ledger->header;
    int64_t ask_at = 0;
    if (request->count > load_relaxed(&header->max_slots) &&
        !(load_relaxed(&header->features) & FEATURE_CLOSED))
        return report_exhausted(request, "that is more slots than the pool's max_slots");
    int error = try_once(request, &context, out, &ask_at);
    if (is_worth_waiting(error) && request->timeout_ms)
        error = wait_for_slots(request, &context, out, ask_at);
    if (error != E_EXHAUSTED)
        return error;
    if (client_detect_restart(request->pool->client, &header->tick, false))
        return E_RESTARTED;
    return report_exhausted(request, request->growth_failed ? this_thread.last_error : NONE_FREE);
}

int request_take(struct acquire_request *request, poold_slot *out)
{
    int error = request_admit(request);
    if (error)
        return error;
    if (request->pool->is_direct && !request->is_assembly) {
        error = take_directly(request, out);
    } else {
        request_pin(request);
        error = brokered_acquire(request, out, request->is_quiet);
    }
    if (error != E_FORKED)
        request_settle(request, !error);
    return error;
}
