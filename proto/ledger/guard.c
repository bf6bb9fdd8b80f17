#include "proto/ledger/guard.h"

#include <string.h>

#include "proto/ledger/classify.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/wake.h"

#define GUARD_BYTE 0xfb
#define POISON_BYTE 0xdb
#define GUARD_MOST 4096

/* Returns the offset of the first byte that is not `value`, or `size` if there is none. */
static size_t first_other(const uint8_t *bytes, size_t size, uint8_t value)
{
    if (size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0))
        return size;
    size_t at = 0;
    while (at < size && bytes[at] == value)
        at++;
    return at;
}

static size_t guard_size(const struct ledger *ledger)
{
    size_t padding = ledger->geometry.stride - ledger->geometry.slot_size;
    return padding < GUARD_MOST ? padding : GUARD_MOST;
}

static void report_damage(const struct ledger_context *context, enum event event, uint32_t index,
                          uint64_t word, size_t offset)
{
    struct finding finding = {.event = event, .site = context->site, .detail = offset};
    handle_evidence(context->ledger, handle_make(context->ledger, index, word),
                    word_with(word, OWNER_NONE, SLOT_FREE), &finding);
    finding.last_reader = slot_last_reader(context->ledger, index, word);
    context->hooks->report(context, &finding);
}

void slot_set_guard(const struct ledger *ledger, uint32_t index)
{
    memset(ledger_slot_data(ledger, index) + ledger->geometry.slot_size, GUARD_BYTE,
           guard_size(ledger));
}

void slot_check_guard(const struct ledger_context *context, uint32_t index, uint64_t busy)
{
    const struct ledger *ledger = context->ledger;
    if (ledger_is_reference(ledger, index))
        return;
    uint64_t generation = word_generation(busy);
    /* Acquire: pairs with record_acquire(). A holder killed before that had set no guard. */
    uint64_t acquired = atomic_load_explicit(&ledger->records[index].acquired[generation & 1],
                                             memory_order_acquire);
    if (evidence_actor(acquired, generation) == ACTOR_UNRECORDED)
        return;
    size_t end = ledger->geometry.slot_size;
    size_t at = first_other(ledger_slot_data(ledger, index) + end, guard_size(ledger), GUARD_BYTE);
    if (at == guard_size(ledger))
        return;
    report_damage(context, EVENT_OVERRUN, index, busy, end + at);
    slot_set_guard(ledger, index);
}

void slot_poison(const struct ledger *ledger, uint32_t index)
{
    memset(ledger_slot_data(ledger, index), POISON_BYTE, ledger->geometry.slot_size);
    /* This clears MARK_CREATED, since the poison has overwritten what a create hook built. */
    store_relaxed(&ledger->cold_records[index].marks, MARK_POISONED);
}

static size_t first_unpoisoned(const struct ledger *ledger, uint32_t index)
{
    size_t size = ledger->geometry.slot_size;
    if (!(load_relaxed(&ledger->cold_records[index].marks) & MARK_POISONED))
        return size;
    return first_other(ledger_slot_data(ledger, index), size, POISON_BYTE);
}

void slot_check_poison(const struct ledger_context *context, uint32_t index, uint64_t last)
{
    size_t at = first_unpoisoned(context->ledger, index);
    store_relaxed(&context->ledger->cold_records[index].marks, 0);
    if (at < context->ledger->geometry.slot_size)
        report_damage(context, EVENT_WRITE_AFTER_RELEASE, index, last, at);
}

void slot_sweep_poison(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    uint64_t busy = word_with(word, context_busy_owner(context), SLOT_BUSY | (word & WORD_FLAGS));
    /* The first check races with an acquire, so only a second one, while BUSY, is believed. */
    if (first_unpoisoned(ledger, index) == ledger->geometry.slot_size ||
        !ledger_swap(ledger, index, word, busy))
        return;
    slot_check_poison(context, index, word);
    slot_poison(ledger, index);
    ledger_swap(ledger, index, busy, word);
    markers_set(ledger, index, context->token);
    wake_waiters(context);
}
