#include "client/src/model/asan.h"

#include <pthread.h>

#include "client/src/base/mapping.h"
#include "proto/wire/errors.h"

#define ASAN_GRANULE 8

struct shadow_slot {
    uint32_t round; /* how often the client has taken it whole */
    uint32_t references;
};

struct shadow_reference {
    uint64_t handle; /* 0: none */
    uint32_t slot;
    uint32_t round; /* in which it counts */
};

struct shadow {
    pthread_mutex_t lock; /* keeps the counts and ASan's view in step */
    const struct ledger *ledger;
    size_t size;
    size_t reach;     /* how much of a slot is made accessible */
    uint32_t touched; /* ASan has been told of no slot from here on */
    struct shadow_slot *slots;
    struct shadow_reference references[];
};

int shadow_new(const struct ledger *ledger, bool is_strict, struct shadow **out)
{
    const struct geometry *geometry = &ledger->geometry;
    *out = NULL;
    if (!asan_is_present() || geometry->stride % ASAN_GRANULE)
        return 0;
    size_t size = sizeof(struct shadow) +
                  ledger->reference_count * sizeof(struct shadow_reference) +
                  geometry->reserve * sizeof(struct shadow_slot);
    size = (size + ANY_PAGE - 1) / ANY_PAGE * ANY_PAGE;
    struct shadow *shadow = mapping_of_zeroes(size, 0, 0);
    if (!shadow)
        return E_SYSTEM;
    pthread_mutex_init(&shadow->lock, NULL);
    shadow->ledger = ledger;
    shadow->size = size;
    /* The guard too, which the library itself must reach; strict auditing watches that. */
    shadow->reach = is_strict ? geometry->stride : geometry->slot_size;
    shadow->slots = (void *)&shadow->references[ledger->reference_count];
    *out = shadow;
    return 0;
}

void shadow_free(struct shadow *shadow)
{
    if (!shadow)
        return;
    /* Or whatever is mapped here next would be reported. */
    asan_allow(shadow->ledger->data, shadow->touched * shadow->ledger->geometry.stride);
    mapping_free_zeroes(shadow, shadow->size);
}

static void allow(struct shadow *shadow, uint32_t index)
{
    if (index >= shadow->touched)
        shadow->touched = index + 1;
    asan_allow(ledger_slot_data(shadow->ledger, index), shadow->reach);
}

static void forbid_unless_read(const struct shadow *shadow, uint32_t index)
{
    if (index < shadow->touched && !shadow->slots[index].references)
        asan_forbid(ledger_slot_data(shadow->ledger, index), shadow->ledger->geometry.stride);
}

void shadow_enter_slot(struct shadow *shadow, uint32_t index)
{
    if (!shadow)
        return;
    pthread_mutex_lock(&shadow->lock);
    shadow->slots[index] = (struct shadow_slot){.round = shadow->slots[index].round + 1};
    allow(shadow, index);
    pthread_mutex_unlock(&shadow->lock);
}

void shadow_leave_slot(struct shadow *shadow, uint32_t index)
{
    if (!shadow)
        return;
    pthread_mutex_lock(&shadow->lock);
    forbid_unless_read(shadow, index);
    pthread_mutex_unlock(&shadow->lock);
}

/* NULL unless the handle has a reference's index. */
static struct shadow_reference *entry_for(struct shadow *shadow, uint64_t handle)
{
    if (!shadow)
        return NULL;
    uint32_t position = handle_index(shadow->ledger, handle) - shadow->ledger->first_reference;
    return position < shadow->ledger->reference_count ? &shadow->references[position] : NULL;
}

static void uncount(struct shadow *shadow, struct shadow_reference *reference)
{
    struct shadow_slot *slot = &shadow->slots[reference->slot];
    if (reference->handle && reference->round == slot->round) {
        slot->references--;
        forbid_unless_read(shadow, reference->slot);
    }
    reference->handle = 0;
}

void shadow_enter_reference(struct shadow *shadow, uint64_t handle, uint32_t index)
{
    struct shadow_reference *reference = entry_for(shadow, handle);
    if (!reference)
        return;
    pthread_mutex_lock(&shadow->lock);
    /* First, so that the bytes stay accessible if the record's last handle read them too. */
    shadow->slots[index].references++;
    uncount(shadow, reference);
    *reference = (struct shadow_reference){handle, index, shadow->slots[index].round};
    allow(shadow, index);
    pthread_mutex_unlock(&shadow->lock);
}

void shadow_leave_reference(struct shadow *shadow, uint64_t handle)
{
    struct shadow_reference *reference = entry_for(shadow, handle);
    if (!reference)
        return;
    pthread_mutex_lock(&shadow->lock);
    if (reference->handle == handle)
        uncount(shadow, reference);
    pthread_mutex_unlock(&shadow->lock);
}
