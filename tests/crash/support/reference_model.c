#include "tests/crash/support/reference_model.h"

#include "client/include/poolclient.h"
#include "tests/support/testing.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define for_each_slot(slot) \
    for (struct model_slot *slot = model.slots; slot < model.slots + COUNT_OF(model.slots); slot++)
#define for_each_capability(capability)                      \
    for (struct capability *capability = model.capabilities; \
         capability < model.capabilities + MODEL_CAPABILITIES; capability++)
// NOLINTEND(bugprone-macro-parentheses)

struct reference_model model;

size_t model_pool_of(const struct model_slot *slot)
{
    return (size_t)(slot - model.slots) / MODEL_SLOTS;
}

bool model_is_free(const struct model_slot *slot)
{
    return !slot->capabilities && !slot->parent;
}

size_t model_count_free(size_t pool)
{
    size_t count = 0;
    for_each_slot(slot)
        count += model_pool_of(slot) == pool && model_is_free(slot);
    return count;
}

size_t model_count_references(size_t pool)
{
    size_t count = 0;
    for_each_capability(capability) count += capability->state >= CAPABILITY_HELD &&
                                             capability->is_reference &&
                                             model_pool_of(capability->slot) == pool;
    return count;
}

size_t model_count_parts(const struct model_slot *parent)
{
    size_t count = 0;
    for_each_slot(slot)
        count += slot->parent == parent;
    return count;
}

static bool is_held_by(const struct capability *capability, int client)
{
    return (capability->state == CAPABILITY_HELD || capability->state == CAPABILITY_REVOKED) &&
           capability->client == client;
}

size_t model_count_held(int client, size_t pool)
{
    size_t count = 0;
    for_each_capability(capability)
    {
        if (!is_held_by(capability, client) || capability->is_reference)
            continue;
        for_each_slot(slot)
            count += model_pool_of(slot) == pool &&
                     (slot == capability->slot || slot->parent == capability->slot);
    }
    return count;
}

struct capability *model_add(struct capability like, enum capability_state state, int client,
                             uint64_t handle)
{
    struct capability *capability = NULL;
    for (int tries = 0; !capability || capability->state >= CAPABILITY_HELD; tries++) {
        require(tries < MODEL_CAPABILITIES);
        capability = &model.capabilities[model.next_capability++ % MODEL_CAPABILITIES];
    }
    *capability = like;
    capability->state = state;
    capability->client = client;
    capability->handle = handle;
    capability->issue = capability->slot->issues;
    capability->slot->capabilities++;
    return capability;
}

void model_end(struct capability *capability)
{
    if (capability->state == CAPABILITY_QUEUED)
        capability->state = CAPABILITY_UNUSED;
    else if (capability->state == CAPABILITY_OFFERED)
        capability->state = CAPABILITY_DEAD_TICKET;
    else
        capability->state = CAPABILITY_DEAD_HANDLE;
    if (--capability->slot->capabilities)
        return;
    for_each_slot(slot)
        if (slot->parent == capability->slot)
            slot->parent = NULL;
}

struct capability *model_receive(struct capability *capability, int client, uint64_t handle)
{
    capability->slot->issues += !capability->is_reference;
    struct capability *held = model_add(*capability, CAPABILITY_HELD, client, handle);
    model_end(capability);
    return held;
}

/* Two things are left to the product: which record a reference uses, and for how long a revocation
 * is remembered. So a dead handle may have more than one allowed result. */
outcomes model_use_handle(struct capability *capability, int client)
{
    const outcomes dead = ONLY(POOLD_E_DOUBLE_RELEASE) | ONLY(POOLD_E_STALE);
    if (capability->state == CAPABILITY_DEAD_HANDLE) {
        outcomes exact = capability->issue == capability->slot->issues
                             ? ONLY(POOLD_E_DOUBLE_RELEASE)
                             : ONLY(POOLD_E_STALE);
        return (capability->is_reference ? dead : exact) |
               (capability->was_revoked ? ONLY(POOLD_E_REVOKED) : 0);
    }
    if (capability->client != client)
        return ONLY(POOLD_E_NOT_OWNER);
    if (capability->state == CAPABILITY_HELD)
        return ONLY(0);
    model_end(capability);
    return ONLY(POOLD_E_REVOKED);
}

void model_revoke(int client, bool by_force)
{
    for_each_capability(capability)
    {
        if (!is_held_by(capability, client))
            continue;
        capability->state = CAPABILITY_REVOKED;
        capability->was_revoked = true;
        if (by_force)
            model_end(capability);
    }
}

void model_disconnect(int client)
{
    for_each_capability(capability)
    {
        if (capability->state == CAPABILITY_HELD && capability->client == client)
            model.leaks += 1 + (int64_t)model_count_parts(capability->slot);
        if (is_held_by(capability, client))
            model_end(capability);
        if (capability->client == client)
            capability->client = NOBODY;
    }
}

int model_send_error(const struct model_queue *queue)
{
    if (queue->length < queue->depth || queue->when_full == POOLD_FULL_DROP_OLDEST)
        return 0;
    return queue->when_full == POOLD_FULL_FAIL ? POOLD_E_FULL : POOLD_E_TIMEOUT;
}

void model_push(struct model_queue *queue, struct capability like)
{
    struct capability *entry = model_add(like, CAPABILITY_QUEUED, NOBODY, 0);
    if (queue->length == queue->depth) {
        model_end(model_pop(queue));
        queue->dropped++;
    }
    queue->entries[queue->length++] = entry;
}

struct capability *model_pop(struct model_queue *queue)
{
    if (!queue->length)
        return NULL;
    struct capability *oldest = queue->entries[0];
    queue->length--;
    for (size_t i = 0; i < queue->length; i++)
        queue->entries[i] = queue->entries[i + 1];
    return oldest;
}
