/* A reference model of pools, tickets and channels, for one thread. It shares no code with the
 * product, and follows the manual.
 *
 * A right is a handle, a ticket or a place in a queue. A slot is free when no live right leads to
 * it. The model does not choose which free slot is issued, or what a handle's bits are: it is told.
 */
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

/* A set of results, each 0 or a POOLD_E_* value. */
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
    CAPABILITY_DEAD_HANDLE, /* a dead handle */
    CAPABILITY_DEAD_TICKET, /* a dead ticket */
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
/* What counts against the client's quota. */
size_t model_count_held(int client, size_t pool);

/* A new live right that is otherwise as `like`. */
struct capability *model_add(struct capability like, enum capability_state state, int client,
                             uint64_t handle);
void model_end(struct capability *capability);
/* Ends a ticket or a place in a queue, and gives the client a handle in its stead. */
struct capability *model_receive(struct capability *capability, int client, uint64_t handle);
/* What a call on this handle may give. If it tells its holder of a revocation, the right ends. */
outcomes model_use_handle(struct capability *capability, int client);
void model_revoke(int client, bool by_force);
void model_disconnect(int client);

/* 0, or why a send has to fail. */
int model_send_error(const struct model_queue *queue);
void model_push(struct model_queue *queue, struct capability like);
/* NULL if it is empty. */
struct capability *model_pop(struct model_queue *queue);
