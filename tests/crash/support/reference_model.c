#include "tests/crash/support/reference_model.h"

#include "client/include/poolclient.h"
#include "tests/support/testing.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define for_each_slot(slot)                                                                    \
    for (struct model_slot *slot = oracle.slots; slot < oracle.slots + COUNT_OF(oracle.slots); \
         slot++)
#define for_each_right(right) \
    for (struct right *right = oracle.rights; right < oracle.rights + ORACLE_RIGHTS; right++)
// NOLINTEND(bugprone-macro-parentheses)

struct oracle oracle;

size_t oracle_pool_of(const struct model_slot *slot)
{
    return (size_t)(slot - oracle.slots) / ORACLE_SLOTS;
}

bool oracle_is_free(const struct model_slot *slot)
{
    return !slot->rights && !slot->parent;
}

size_t oracle_count_free(size_t pool)
{
    size_t count = 0;
    for_each_slot(slot)
        count += oracle_pool_of(slot) == pool && oracle_is_free(slot);
    return count;
}

size_t oracle_count_references(size_t pool)
{
    size_t count = 0;
    for_each_right(right)
        count += right->standing >= RIGHT_HELD && right->is_reference &&
                 oracle_pool_of(right->slot) == pool;
    return count;
}

size_t oracle_count_parts(const struct model_slot *parent)
{
    size_t count = 0;
    for_each_slot(slot)
        count += slot->parent == parent;
    return count;
}

static bool is_held_by(const struct right *right, int client)
{
    return (right->standing == RIGHT_HELD || right->standing == RIGHT_REVOKED) &&
           right->client == client;
}

size_t oracle_count_held(int client, size_t pool)
{
    size_t count = 0;
    for_each_right(right) {
        if (!is_held_by(right, client) || right->is_reference)
            continue;
        for_each_slot(slot)
            count += oracle_pool_of(slot) == pool &&
                     (slot == right->slot || slot->parent == right->slot);
    }
    return count;
}

struct right *oracle_add(struct right like, enum standing standing, int client, uint64_t handle)
{
    struct right *right = NULL;
    for (int tries = 0; !right || right->standing >= RIGHT_HELD; tries++) {
        require(tries < ORACLE_RIGHTS);
        right = &oracle.rights[oracle.next_right++ % ORACLE_RIGHTS];
    }
    *right = like;
    right->standing = standing;
    right->client = client;
    right->handle = handle;
    right->issue = right->slot->issues;
    right->slot->rights++;
    return right;
}

void oracle_end(struct right *right)
{
    right->standing = right->standing == RIGHT_QUEUED    ? RIGHT_UNUSED
                      : right->standing == RIGHT_OFFERED ? RIGHT_SPENT
                                                         : RIGHT_ENDED;
    if (--right->slot->rights)
        return;
    for_each_slot(slot)
        if (slot->parent == right->slot)
            slot->parent = NULL;
}

struct right *oracle_arrive(struct right *right, int client, uint64_t handle)
{
    right->slot->issues += !right->is_reference;
    struct right *held = oracle_add(*right, RIGHT_HELD, client, handle);
    oracle_end(right);
    return held;
}

/* Which record a reference has, and how long a revocation is remembered, is up to the product. */
outcomes oracle_present(struct right *right, int client)
{
    const outcomes dead = ONLY(POOLD_E_DOUBLE_RELEASE) | ONLY(POOLD_E_STALE);
    if (right->standing == RIGHT_ENDED) {
        outcomes exact = right->issue == right->slot->issues ? ONLY(POOLD_E_DOUBLE_RELEASE)
                                                             : ONLY(POOLD_E_STALE);
        return (right->is_reference ? dead : exact) |
               (right->was_revoked ? ONLY(POOLD_E_REVOKED) : 0);
    }
    if (right->client != client)
        return ONLY(POOLD_E_NOT_OWNER);
    if (right->standing == RIGHT_HELD)
        return ONLY(0);
    oracle_end(right);
    return ONLY(POOLD_E_REVOKED);
}

void oracle_revoke(int client, bool by_force)
{
    for_each_right(right) {
        if (!is_held_by(right, client))
            continue;
        right->standing = RIGHT_REVOKED;
        right->was_revoked = true;
        if (by_force)
            oracle_end(right);
    }
}

void oracle_disconnect(int client)
{
    for_each_right(right) {
        if (right->standing == RIGHT_HELD && right->client == client)
            oracle.leaks += 1 + (int64_t)oracle_count_parts(right->slot);
        if (is_held_by(right, client))
            oracle_end(right);
        if (right->client == client)
            right->client = NOBODY;
    }
}

int oracle_refusal(const struct model_queue *queue)
{
    if (queue->length < queue->depth || queue->when_full == POOLD_FULL_DROP_OLDEST)
        return 0;
    return queue->when_full == POOLD_FULL_FAIL ? POOLD_E_FULL : POOLD_E_TIMEOUT;
}

void oracle_push(struct model_queue *queue, struct right like)
{
    struct right *entry = oracle_add(like, RIGHT_QUEUED, NOBODY, 0);
    if (queue->length == queue->depth) {
        oracle_end(oracle_pop(queue));
        queue->dropped++;
    }
    queue->entries[queue->length++] = entry;
}

struct right *oracle_pop(struct model_queue *queue)
{
    if (!queue->length)
        return NULL;
    struct right *oldest = queue->entries[0];
    queue->length--;
    for (size_t i = 0; i < queue->length; i++)
        queue->entries[i] = queue->entries[i + 1];
    return oldest;
}
