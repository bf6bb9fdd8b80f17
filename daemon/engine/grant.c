#include "daemon/engine/grant.h"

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

static struct handle_array handles_from(const struct waiter *waiter, size_t first, size_t count)
{
    return (struct handle_array){waiter->handles + first, sizeof *waiter->handles, count};
}

struct pool *grant_take(struct waiter *waiter)
{
    for (size_t i = 0; waiter->demand_count > 1 && i < waiter->demand_count; i++) {
        struct pool *pool = waiter->demands[i].member->pool;
        uint32_t need = waiter_need(waiter, pool);
        if (pool_count_free(pool, need) < need)
            return pool;
    }
    size_t taken = 0;
    for (size_t i = 0; i < waiter->demand_count; i++) {
        const struct demand *demand = &waiter->demands[i];
        struct party party = pool_party(demand->member->pool, NULL, 0);
        if (pool_take(&party, handles_from(waiter, taken, demand->count))) {
            taken += demand->count;
            continue;
        }
        while (i-- > 0) {
            taken -= waiter->demands[i].count;
            party = pool_party(waiter->demands[i].member->pool, NULL, 0);
            slots_put_back(&party, handles_from(waiter, taken, waiter->demands[i].count));
        }
        return demand->member->pool;
    }
    return NULL;
}

/* A batch has one demand, and an assembly one for each slot. Their members may be gone by now. */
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

static uint64_t stamp(uint64_t word, uint64_t request)
{
    return hash_add(request, word_generation(word));
}

void grant_hand_over(const struct party *party, uint32_t index, uint64_t request)
{
    uint64_t word = ledger_word(party->ledger, index);
    store_relaxed(&party->ledger->annexes[index].request, stamp(word, request));
    ledger_swap(party->ledger, index, word, word_with(word, party->owner, SLOT_HELD));
}

void grant_put_back(struct pool *pool, uint32_t index)
{
    struct party daemon = pool_party(pool, NULL, 0);
    uint64_t word = ledger_word(&pool->ledger, index);
    uint64_t handle = handle_make(&pool->ledger, index, word);
    if (!ledger_swap(&pool->ledger, index, word, word_with(word, OWNER_DAEMON, SLOT_HELD)))
        return;
    uint32_t template_id = slot_drop_note(&pool->ledger, index, word) & NOTE_TEMPLATE;
    if (template_id && atomic_load(&pool->ledger.tallies[template_id].acquires))
        atomic_fetch_sub(&pool->ledger.tallies[template_id].acquires, 1);
    atomic_store(&pool->ledger.annexes[index].request, 0); /* its generation will come again */
    slots_put_back(&daemon, (struct handle_array){&handle, sizeof handle, 1});
    pool->gauges_are_suspect = true;
    sweep_soon(pool);
    pool_note_taken_back(pool);
}

static void undo_in(struct pool *pool, const struct client *client, uint64_t request)
{
    for (uint32_t index = 0, end = ledger_frontier(&pool->ledger); index < end; index++) {
        uint64_t word = ledger_word(&pool->ledger, index);
        if (word_is_held(word) && word_owner(word) == client->owner &&
            grant_was_for(pool, index, word, request))
            grant_put_back(pool, index);
    }
    /* A quota that the daemon keeps is counted anew. */
    atomic_fetch_add(&pool->ledger.header->settings_epoch, 1);
}

void grant_undo(const struct call *call)
{
    if (!call->deed || !call->deed->done)
        return;
    list_for_each(struct member, member, &call->client->members, in_client)
        undo_in(member->pool, call->client, request_of(call->client, call->id));
}

bool grant_was_for(const struct pool *pool, uint32_t index, uint64_t word, uint64_t request)
{
    return load_relaxed(&pool->ledger.annexes[index].request) == stamp(word, request);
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

void grant_put_slot(struct writer *reply, uint64_t handle, bool with_pool, bool with_marks)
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
            struct parcel parcel =
                slot_parcel(&pool->ledger, index, ledger_word(&pool->ledger, index));
            put_uint(reply, "size", parcel.length);
            put_uint(reply, "tag", parcel.tag);
            if (slot != index)
                put_bool(reply, "shared", true);
            if (slot_note(&pool->ledger, index, ledger_word(&pool->ledger, index)) & NOTE_PARENT)
                put_bool(reply, "parent", true);
        }
        if (with_marks && !(load_relaxed(&pool->ledger.annexes[index].marks) & MARK_CREATED))
            put_bool(reply, "new", true);
    }
    put_end(reply);
}

static void reply_granted(struct job *job)
{
    struct waiter *waiter = container_of(job, struct waiter, filling);
    const struct pool *pool = pool_by_id(handle_pool(waiter->handles[0]));
    struct writer reply;
    pending_begin_reply(&waiter->pending, &reply);
    put_array(&reply, "slots");
    for (size_t i = 0; i < slot_count(waiter); i++)
        grant_put_slot(&reply, waiter->handles[i], waiter->is_assembly, waiter->wants_marks);
    put_end(&reply);
    put_uint(&reply, "size", pool ? pool->settings.slot_size : 0);
    if (pool && pool_prefault_word(pool))
        put_uint(&reply, "prefault", pool_prefault_word(pool));
    put_damage(&reply, waiter->pending.client);
    pending_reply(&waiter->pending, &reply, NULL);
    waiter_free(waiter);
}

void grant_deliver(struct waiter *waiter)
{
    uint32_t tick = clock_tick();
    deed_conclude(waiter->pending.deed, true);
    for (size_t i = 0; i < slot_count(waiter); i++) {
        uint64_t handle = waiter->handles[i];
        struct pool *pool = pool_by_id(handle_pool(handle));
        struct party party = pool_party(pool, waiter->pending.client, waiter->site);
        struct preparation how = preparation_for(waiter, i);
        uint32_t index = handle_index(&pool->ledger, handle);
        if (load_relaxed(&pool->ledger.header->tick) != tick)
            store_relaxed(&pool->ledger.header->tick, tick);
        grant_hand_over(&party, index, waiter->request);
        slot_prepare(&party, handle, &how);
        if (pool->settings.min_idle)
            pool_poke(pool);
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
