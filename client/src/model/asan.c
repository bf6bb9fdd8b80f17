#include "client/src/model/asan.h"

#include <pthread.h>

#include "client/src/base/mapping.h"
#include "proto/wire/errors.h"

#define ASAN_GRANULE 8

WEAK void __asan_poison_memory_region(const volatile void *memory, size_t size);
WEAK void __asan_unpoison_memory_region(const volatile void *memory, size_t size);

struct tracked_slot {
    uint32_t round; /* how often the client has entered the slot itself */
    uint32_t references;
};

struct tracked_reference {
    uint64_t handle; /* 0: none */
    uint32_t slot;
    uint32_t round; /* the slot's round in which it was counted */
};

struct asan_tracker {
    pthread_mutex_t lock; /* keeps the counts and ASan's view in step */
    const struct ledger *ledger;
    size_t size;
    size_t reach;     /* how much of a slot is made accessible */
    uint32_t touched; /* ASan has been told of no slot from here on */
    struct tracked_slot *slots;
    struct tracked_reference references[];
};

bool asan_is_present(void)
{
    return __asan_poison_memory_region && __asan_unpoison_memory_region;
}

int asan_tracker_new(const struct ledger *ledger, bool is_strict, struct asan_tracker **out)
{
    const struct geometry *geometry = &ledger->geometry;
    *out = NULL;
    if (!asan_is_present() || geometry->stride % ASAN_GRANULE)
        return 0;
    size_t size = sizeof(struct asan_tracker) +
                  ledger->reference_count * sizeof(struct tracked_reference) +
                  geometry->reserve * sizeof(struct tracked_slot);
    size = WHOLE_PAGES(size);
    struct asan_tracker *tracker = mapping_of_zeroes(size, 0, 0);
    if (!tracker)
        return E_SYSTEM;
    pthread_mutex_init(&tracker->lock, NULL);
    tracker->ledger = ledger;
    tracker->size = size;
    /* In a strict pool the library itself must reach the guard bytes, which auditing checks. */
    tracker->reach = is_strict ? geometry->stride : geometry->slot_size;
    tracker->slots = (void *)&tracker->references[ledger->reference_count];
    *out = tracker;
    return 0;
}

void asan_tracker_free(struct asan_tracker *tracker)
{
    if (!tracker)
        return;
    /* Otherwise ASan would report whatever is mapped at this address next. */
    __asan_unpoison_memory_region(tracker->ledger->data,
                                  tracker->touched * tracker->ledger->geometry.stride);
    mapping_free_zeroes(tracker, tracker->size);
}

static void unpoison_slot(struct asan_tracker *tracker, uint32_t index)
{
    if (index >= tracker->touched)
        tracker->touched = index + 1;
    __asan_unpoison_memory_region(ledger_slot_data(tracker->ledger, index), tracker->reach);
}

static void poison_unless_referenced(const struct asan_tracker *tracker, uint32_t index)
{
    if (index < tracker->touched && !tracker->slots[index].references)
        __asan_poison_memory_region(ledger_slot_data(tracker->ledger, index),
                                    tracker->ledger->geometry.stride);
}

void asan_enter_slot(struct asan_tracker *tracker, uint32_t index)
{
    if (!tracker)
        return;
    pthread_mutex_lock(&tracker->lock);
    tracker->slots[index] = (struct tracked_slot){.round = tracker->slots[index].round + 1};
    unpoison_slot(tracker, index);
    pthread_mutex_unlock(&tracker->lock);
}

void asan_leave_slot(struct asan_tracker *tracker, uint32_t index)
{
    if (!tracker)
        return;
    pthread_mutex_lock(&tracker->lock);
    poison_unless_referenced(tracker, index);
    pthread_mutex_unlock(&tracker->lock);
}

/* Returns NULL unless the handle is a reference's. */
static struct tracked_reference *entry_for(struct asan_tracker *tracker, uint64_t handle)
{
    if (!tracker)
        return NULL;
    uint32_t position = handle_index(tracker->ledger, handle) - tracker->ledger->first_reference;
    return position < tracker->ledger->reference_count ? &tracker->references[position] : NULL;
}

static void uncount(struct asan_tracker *tracker, struct tracked_reference *reference)
{
    struct tracked_slot *slot = &tracker->slots[reference->slot];
    if (reference->handle && reference->round == slot->round) {
        slot->references--;
        poison_unless_referenced(tracker, reference->slot);
    }
    reference->handle = 0;
}

void asan_enter_reference(struct asan_tracker *tracker, uint64_t handle, uint32_t index)
{
    struct tracked_reference *reference = entry_for(tracker, handle);
    if (!reference)
        return;
    pthread_mutex_lock(&tracker->lock);
    /* Count first, so that the bytes stay accessible if the record's last handle read them too. */
    tracker->slots[index].references++;
    uncount(tracker, reference);
    *reference = (struct tracked_reference){handle, index, tracker->slots[index].round};
    unpoison_slot(tracker, index);
    pthread_mutex_unlock(&tracker->lock);
}

void asan_leave_reference(struct asan_tracker *tracker, uint64_t handle)
{
    struct tracked_reference *reference = entry_for(tracker, handle);
    if (!reference)
        return;
    pthread_mutex_lock(&tracker->lock);
    if (reference->handle == handle)
        uncount(tracker, reference);
    pthread_mutex_unlock(&tracker->lock);
}
