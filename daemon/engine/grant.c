#include "daemon/engine/grant.h"

#include <stdlib.h>

#include "daemon/audit/findings.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/fifo.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/reference.h"

#define FILL_STEP_BYTES ((size_t)JOB_STEP * 64)

uint32_t waiter_need(const struct waiter *waiter, const struct pool *pool)
{
    uint32_t need = 0;
    for (size_t i = 0; i < waiter->demand_count; i++)
        if (!pool || waiter->demands[i].attachment->pool == pool)
            need += waiter->demands[i].count;
    return need;
}

void waiter_free(struct waiter *waiter)
{
    for (size_t i = 0; i < waiter->demand_count; i++)
        template_unref(waiter->demands[i].template);
    free(waiter->handles);
    free(waiter);
}

static struct handle_array handles_from(const struct waiter *waiter, size_t first, size_t count)
{
    return (struct handle_array){waiter->handles + first, sizeof *waiter->handles, count};
}

struct pool *grant_take(struct waiter *waiter)
{
    for (size_t i = 0; waiter->demand_count > 1 && i < waiter->demand_count; i++) {
        struct pool *pool = waiter->demands[i].attachment->pool;
        uint32_t need = waiter_need(waiter, pool);
        if (pool_count_free(pool, need) < need)
            return pool;
    }
    size_t taken = 0;
    for (size_t i = 0; i < waiter->demand_count; i++) {
        const struct demand *demand = &waiter->demands[i];
        struct ledger_context context = pool_context(demand->attachment->pool, NULL, 0);
        if (fifo_take_slots(&context, handles_from(waiter, taken, demand->count))) {
            taken += demand->count;
            continue;
        }
        while (i-- > 0) {
            taken -= waiter->demands[i].count;
            context = pool_context(waiter->demands[i].attachment->pool, NULL, 0);
            slots_put_back(&context, handles_from(waiter, taken, waiter->demands[i].count));
        }
        return demand->attachment->pool;
    }
    return NULL;
}

/* A batch has one demand, and an assembly one for each slot. Their attachments may be gone. */
static size_t slot_count(const struct waiter *waiter)
{
    return waiter->is_assembly ? waiter->demand_count : waiter->demands[0].count;
}

static struct preparation preparation_for(const struct waiter *waiter, size_t position)
{
    const struct template *template = waiter->demands[waiter->is_assembly ? position : 0].template;
    struct preparation how = {.ttl_ms = waiter->is_assembly && position ? -1 : waiter->ttl_ms,
                              .parent = waiter->is_assembly && !position};
    if (template) {
        how.template_id = template->id;
        how.bytes = template->bytes;
        how.size = template->size;
    }
    return how;
}

static uint64_t stamp(uint64_t word, uint64_t request_key)
{
    return hash_add(request_key, word_generation(word));
}

void grant_hand_over(const struct ledger_context *context, uint32_t index, uint64_t request_key)
{
    uint64_t word = ledger_word(context->ledger, index);
    store_relaxed(&context->ledger->cold_records[index].request, stamp(word, request_key));
    ledger_swap(context->ledger, index, word, word_with(word, context->owner, SLOT_HELD));
}

void grant_put_back(struct pool *pool, uint32_t index)
{
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    uint64_t word = ledger_word(&pool->ledger, index);
    uint64_t handle = handle_make(&pool->ledger, index, word);
    if (!ledger_swap(&pool->ledger, index, word, word_with(word, OWNER_DAEMON, SLOT_HELD)))
        return;
    uint32_t template_id = slot_drop_attributes(&pool->ledger, index, word) & ATTRIBUTE_TEMPLATE;
    if (template_id && atomic_load(&pool->ledger.template_counters[template_id].acquires))
        atomic_fetch_sub(&pool->ledger.template_counters[template_id].acquires, 1);
    atomic_store(&pool->ledger.cold_records[index].request, 0); /* its generation is reused */
    slots_put_back(&daemon, (struct handle_array){&handle, sizeof handle, 1});
    pool->gauges_are_suspect = true;
    pool_schedule_sweep(pool);
    pool_note_taken_back(pool);
}

static void undo_in(struct pool *pool, const struct client *client, uint64_t request_key)
{
    for (uint32_t index = 0, end = ledger_frontier(&pool->ledger); index < end; index++) {
        uint64_t word = ledger_word(&pool->ledger, index);
        if (word_is_held(word) && word_owner(word) == client->owner &&
            grant_was_for(pool, index, word, request_key))
            grant_put_back(pool, index);
    }
    /* This makes the daemon recount the client's quota. */
    atomic_fetch_add(&pool->ledger.header->settings_epoch, 1);
}

void grant_undo(const struct call *call)
{
    if (!call->intent || !call->intent->done)
        return;
    list_for_each(struct attachment, attachment, &call->client->attachments, in_client)
        undo_in(attachment->pool, call->client, client_request_key(call->client, call->id));
}

bool grant_was_for(const struct pool *pool, uint32_t index, uint64_t word, uint64_t request_key)
{
    return load_relaxed(&pool->ledger.cold_records[index].request) == stamp(word, request_key);
}

static bool fill_step(struct job *job)
{
    struct waiter *waiter = container_of(job, struct waiter, filling);
    size_t budget = FILL_STEP_BYTES;
    for (; waiter->position < slot_count(waiter); waiter->position++, waiter->filled = 0) {
        uint64_t handle = waiter->handles[waiter->position];
        const struct pool *pool = pool_by_id(handle_pool(handle));
        if (!pool || pool->removed)
            continue;
        const struct ledger *ledger = &pool->ledger;
        uint32_t index = handle_index(ledger, handle);
        uint64_t word = ledger_word(ledger, index);
        struct preparation how = preparation_for(waiter, waiter->position);
        size_t size = slot_fill_size(ledger, &how);
        if (!word_is_held(word) || handle_make(ledger, index, word) != handle ||
            waiter->filled >= size)
            continue;
        size_t end = size - waiter->filled > budget ? waiter->filled + budget : size;
        slot_fill(ledger, index, &how, waiter->filled, end);
        budget -= end - waiter->filled;
        waiter->filled = end;
        if (end < size)
            return false;
    }
    return true;
}

void put_granted_slot(struct writer *reply, uint64_t handle, bool with_pool, bool with_marks)
{
    const struct pool *pool = pool_by_id(handle_pool(handle));
    put_map(reply, NULL);
    put_uint(reply, "handle", handle);
    if (pool) {
        uint32_t index = handle_index(&pool->ledger, handle);
        uint32_t slot = ledger_bytes_index(&pool->ledger, index);
        put_uint(reply, "offset", slot == NO_SLOT ? 0 : slot * pool->settings.stride);
        if (with_pool) {
            put_text(reply, "pool", pool->name);
            struct slot_message message =
                slot_message(&pool->ledger, index, ledger_word(&pool->ledger, index));
            put_uint(reply, "size", message.length);
            put_uint(reply, "tag", message.tag);
            if (slot != index)
                put_bool(reply, "shared", true);
            if (slot_attributes(&pool->ledger, index, ledger_word(&pool->ledger, index)) &
                ATTRIBUTE_PARENT)
                put_bool(reply, "parent", true);
        }
        if (with_marks && !(load_relaxed(&pool->ledger.cold_records[index].marks) & MARK_CREATED))
            put_bool(reply, "new", true);
    }
    put_end(reply);
}

void grant_put_slots(struct writer *reply, const uint64_t *handles, size_t count, bool with_pool,
                     bool with_marks)
{
    put_array(reply, "slots");
    for (size_t i = 0; i < count; i++)
        put_granted_slot(reply, handles[i], with_pool, with_marks);
    put_end(reply);
}

static void reply_granted(struct job *job)
{
    struct waiter *waiter = container_of(job, struct waiter, filling);
    const struct pool *pool = pool_by_id(handle_pool(waiter->handles[0]));
    struct writer reply;
    pending_begin_reply(&waiter->pending, &reply);
    grant_put_slots(&reply, waiter->handles, slot_count(waiter), waiter->is_assembly,
                    waiter->wants_marks);
    put_uint(&reply, "size", pool ? pool->settings.slot_size : 0);
    if (pool && pool_prefault_word(pool))
        put_uint(&reply, "prefault", pool_prefault_word(pool));
    put_damage(&reply, waiter->pending.client);
    pending_reply(&waiter->pending, &reply, NULL);
    waiter_free(waiter);
}

void grant_deliver(struct waiter *waiter)
{
    assert(!waiter->queued_at);
    uint32_t tick = clock_tick();
    intent_end_step(waiter->pending.intent, true);
    for (size_t i = 0; i < slot_count(waiter); i++) {
        uint64_t handle = waiter->handles[i];
        struct pool *pool = pool_by_id(handle_pool(handle));
        struct ledger_context context = pool_context(pool, waiter->pending.client, waiter->site);
        struct preparation how = preparation_for(waiter, i);
        uint32_t index = handle_index(&pool->ledger, handle);
        if (load_relaxed(&pool->ledger.header->tick) != tick)
            store_relaxed(&pool->ledger.header->tick, tick);
        grant_hand_over(&context, index, waiter->request_key);
        slot_prepare(&context, handle, &how);
        if (pool->settings.min_idle)
            pool_schedule(pool);
    }
    if (waiter->is_assembly)
        assembly_link(waiter->handles, slot_count(waiter));

    waiter->filling.step = fill_step;
    waiter->filling.done = reply_granted;
    if (fill_step(&waiter->filling))
        reply_granted(&waiter->filling);
    else
        job_submit(&waiter->filling, JOBS_ORDINARY);
}
