/* This is a reference model of pools, tickets and channels, for one thread. It follows the manual,
 * and shares no code with the product.
 *
 * A capability is anything that leads to a slot: a handle, a ticket or an entry in a queue. A slot
 * is free when no live capability leads to it. The model does not predict which free slot is
 * issued, or a handle's bits: the test passes those in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MODEL_CLIENTS 3
#define MODEL_POOLS 2
#define MODEL_SLOTS 8 /* in each pool */
#define MODEL_CAPABILITIES 128
#define MODEL_MOST_DEPTH 4
#define NOBODY (-1)

/* This is a bit set of results, each of which is 0 or a POOLD_E_* value. */
typedef uint32_t outcomes;
#define ONLY(error) ((outcomes)1 << -(error))

struct model_slot {
    int capabilities;
    struct model_slot *parent; /* of a part */
    uint64_t issues;
    int fill;
};

enum capability_state {
    CAPABILITY_UNUSED,
    CAPABILITY_DEAD_HANDLE, /* it was released or given away */
    CAPABILITY_DEAD_TICKET, /* it was claimed or withdrawn */
    CAPABILITY_HELD,        /* this and those below are live */
    CAPABILITY_REVOKED,
    CAPABILITY_OFFERED,
    CAPABILITY_QUEUED,
};

struct capability {
    enum capability_state state;
    int client; /* the holder, or who made the offer */
    struct model_slot *slot;
    uint64_t issue;
    uint64_t handle; /* or the ticket */
    bool is_reference, was_revoked;
    size_t length;
    uint64_t tag;
};

struct model_queue {
    int when_full;
    size_t depth, length;
    uint64_t dropped;
    struct capability *entries[MODEL_MOST_DEPTH];
};

extern struct reference_model {
    struct model_slot slots[MODEL_POOLS * MODEL_SLOTS];
    struct capability capabilities[MODEL_CAPABILITIES];
    size_t next_capability;
    int64_t leaks;
} model;

size_t model_pool_of(const struct model_slot *slot);
bool model_is_free(const struct model_slot *slot);
size_t model_count_free(size_t pool);
size_t model_count_references(size_t pool);
size_t model_count_parts(const struct model_slot *parent);
/* Returns the number of slots that count against the client's quota. */
size_t model_count_held(int client, size_t pool);

/* Adds a live capability, and copies its other fields from `like`. */
struct capability *model_add(struct capability like, enum capability_state state, int client,
                             uint64_t handle);
void model_end(struct capability *capability);
/* Ends a ticket or an entry in a queue, and gives the client a handle in its place. */
struct capability *model_receive(struct capability *capability, int client, uint64_t handle);
/* Returns the results that a call on this handle may give. A call that reports a revocation to the
 * holder also ends the capability. */
outcomes model_use_handle(struct capability *capability, int client);
void model_revoke(int client, bool by_force);
void model_disconnect(int client);

/* Returns the error that a send to this queue must give, or 0. */
int model_send_error(const struct model_queue *queue);
void model_push(struct model_queue *queue, struct capability like);
/* Removes the oldest entry and returns it, or returns NULL if the queue is empty. */
struct capability *model_pop(struct model_queue *queue);
