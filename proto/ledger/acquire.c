#include "proto/ledger/acquire.h"

#include <string.h>

#include "proto/ledger/attributes.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/guard.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/release.h"

uint64_t slot_take_at(const struct ledger_context *context, uint32_t index)
{
    uint64_t held = slot_issue(context->ledger, index, context->owner);
    return held ? handle_make(context->ledger, index, held) : 0;
}

static uint64_t take_hinted(const struct ledger_context *context)
{
    struct hints *hints = context->hints;
    uint64_t hint = 0;
    for (int tries = 0; tries < HINT_DEPTH && hints_pop(hints, &hint); tries++) {
        uint64_t handle = slot_take_at(context, handle_index(context->ledger, hint));
        if (handle)
            return handle;
    }
    store_relaxed(&hints->top, 0);
    return 0;
}

static uint64_t take_used(const struct ledger_context *context, uint32_t from)
{
    uint32_t index = markers_find(context->ledger, from, context->token);
    for (; index != NO_SLOT; index = markers_find(context->ledger, index + 1, context->token)) {
        uint64_t handle = slot_take_at(context, index);
        if (handle)
            return handle;
    }
    return 0;
}

uint64_t slot_take_unused(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint32_t index = ledger_frontier(ledger);
        if (index == ledger->bound)
            return 0;
        if (word_state(ledger_raw_word(ledger, index)) != SLOT_FREE) {
            if (ledger_frontier(ledger) == index)
                return 0;
            continue;
        }
        uint32_t expected = index;
        if (!atomic_compare_exchange_strong(&ledger->header->frontier, &expected, index + 1))
            continue;
        /* A process that is killed here leaves the slot free and unmarked, which the daemon
         * repairs. */
        uint64_t handle = slot_take_at(context, index);
        if (index + 1 == load_relaxed(&ledger->header->low_water))
            context->hooks->notify_daemon(context);
        if (handle)
            return handle;
    }
    return 0;
}

uint64_t slot_take(const struct ledger_context *context)
{
    struct ledger_header *header = context->ledger->header;
    bool fifo = load_relaxed(&header->features) & FEATURE_FIFO;
    uint64_t handle = fifo ? 0 : take_hinted(context);
    if (handle)
        return handle;

    _Atomic uint32_t *cursor = fifo ? &header->cursor : &context->hints->cursor;
    uint32_t from = load_relaxed(cursor);
    handle = take_used(context, from);
    if (!handle && fifo)
        handle = slot_take_unused(context);
    if (!handle && from)
        handle = take_used(context, 0);
    /* Idle slots in caches come before unused ones, or they would count towards the peak. */
    if (!handle && caches_evict_all(context, true))
        handle = take_used(context, 0);
    if (!handle)
        handle = slot_take_unused(context);
    if (!handle && caches_evict_all(context, false))
        handle = take_used(context, 0);
    if (handle)
        store_relaxed(cursor, handle_index(context->ledger, handle) + 1);
    return handle;
}

static uint32_t count_free(const struct ledger_context *context, uint32_t enough)
{
    const struct ledger *ledger = context->ledger;
    uint32_t count = 0;
    for (uint32_t from = 0; count < enough; count++) {
        uint32_t index = markers_find(ledger, from, context->token);
        if (index == NO_SLOT)
            break;
        from = index + 1;
    }
    for (uint32_t index = ledger_frontier(ledger);
         count < enough && index < ledger->bound &&
         word_state(ledger_raw_word(ledger, index)) == SLOT_FREE;
         index++)
        count++;
    return count;
}

uint32_t slots_count_free(const struct ledger_context *context, uint32_t enough)
{
    uint32_t count = count_free(context, enough);
    return count < enough && caches_evict_all(context, false) ? count_free(context, enough) : count;
}

void slots_put_back(const struct ledger_context *context, struct handle_array handles)
{
    const struct ledger *ledger = context->ledger;
    for (size_t i = handles.count; i-- > 0;) {
        uint64_t handle = *handle_at(handles, i);
        uint32_t index = handle_index(ledger, handle);
        uint64_t word = ledger_word(ledger, index);
        *handle_at(handles, i) = 0;
        /* The generation goes back too: the slot was not issued, and its last handle is not stale.
         * Whatever the daemon has flagged or revoked meanwhile goes with it. */
        for (int tries = 0;
             tries < SWAP_TRIES && handle_make(ledger, index, word) == handle && word_is_held(word);
             tries++, word = ledger_word(ledger, index)) {
            uint64_t before = word_with(word - WORD_GENERATION_ONE, OWNER_NONE, SLOT_FREE);
            if (ledger_swap(ledger, index, word, before)) {
                slot_announce(context, index);
                break;
            }
        }
    }
}

bool slots_take(const struct ledger_context *context, struct handle_array handles)
{
    size_t taken = 0;
    /* A batch that cannot be had must not disturb others or move the frontier, which is the peak.
     * So count first, unless this thread's own releases look like enough. */
    bool counted = handles.count == 1;
    bool hinted = !counted && load_relaxed(&context->hints->top) >= handles.count &&
                  !(load_relaxed(&context->ledger->header->features) & FEATURE_FIFO);
    while (taken < handles.count) {
        uint64_t handle = hinted ? take_hinted(context) : 0;
        if (!handle && !counted) {
            uint32_t missing = (uint32_t)(handles.count - taken);
            if (slots_count_free(context, missing) < missing)
                break;
            counted = true;
            hinted = false;
        }
        if (!handle && !(handle = slot_take(context)))
            break;
        *handle_at(handles, taken++) = handle;
    }
    if (taken == handles.count)
        return true;
    handles.count = taken;
    slots_put_back(context, handles);
    return false;
}

void slot_prepare(const struct ledger_context *context, uint64_t handle,
                  const struct preparation *how)
{
    const struct ledger *ledger = context->ledger;
    struct ledger_header *header = ledger->header;
    uint32_t features = load_relaxed(&header->features);
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_word(ledger, index);
    if (handle_make(ledger, index, word) != handle || !word_is_held(word))
        return; /* the operator has forced it from us already */

    if (features & FEATURE_STRICT) {
        slot_check_poison(context, index, word - WORD_GENERATION_ONE);
        slot_set_guard(ledger, index);
    }
    record_acquire(ledger, &ledger->records[index], word, context->site);
    if (features & FEATURE_COUNTED)
        gauge_add(&header->usage, 1);
    if (how->template_id || how->parent)
        slot_set_attributes(context, handle,
                            how->template_id | (how->parent ? ATTRIBUTE_PARENT : 0));
    if (how->template_id)
        atomic_fetch_add(&ledger->template_counters[how->template_id].acquires, 1);
    if (how->ttl_ms > 0 || (how->ttl_ms == 0 && features & FEATURE_TTL))
        slot_set_lifetime(context, handle, how->ttl_ms);
}

size_t slot_fill_size(const struct ledger *ledger, const struct preparation *how)
{
    bool zero = load_relaxed(&ledger->header->features) & FEATURE_ZERO;
    return zero ? ledger->geometry.slot_size : how->size;
}

void slot_fill(const struct ledger *ledger, uint32_t index, const struct preparation *how,
               size_t from, size_t to)
{
    uint8_t *data = ledger_slot_data(ledger, index);
    size_t copied = to < how->size ? to : how->size;
    if (from < copied) {
        memcpy(data + from, (const uint8_t *)how->bytes + from, copied - from);
        from = copied;
    }
    if (from < to)
        memset(data + from, 0, to - from);
}
