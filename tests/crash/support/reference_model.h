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

#define ORACLE_CLIENTS 3
#define ORACLE_POOLS 2
#define ORACLE_SLOTS 8 /* in each pool */
#define ORACLE_RIGHTS 128
#define ORACLE_MOST_DEPTH 4
#define NOBODY (-1)

/* A set of results, each 0 or a POOLD_E_* value. */
typedef uint32_t outcomes;
#define ONLY(error) ((outcomes)1 << -(error))

struct model_slot {
    int rights;
    struct model_slot *parent; /* of a part */
    uint64_t issues;
    int fill;
};

enum standing {
    RIGHT_UNUSED,
    RIGHT_ENDED, /* a dead handle */
    RIGHT_SPENT, /* a dead ticket */
    RIGHT_HELD,  /* this and those below are live */
    RIGHT_REVOKED,
    RIGHT_OFFERED,
    RIGHT_QUEUED,
};

struct right {
    enum standing standing;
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
    struct right *entries[ORACLE_MOST_DEPTH];
};

extern struct oracle {
    struct model_slot slots[ORACLE_POOLS * ORACLE_SLOTS];
    struct right rights[ORACLE_RIGHTS];
    size_t next_right;
    int64_t leaks;
} oracle;

size_t oracle_pool_of(const struct model_slot *slot);
bool oracle_is_free(const struct model_slot *slot);
size_t oracle_count_free(size_t pool);
size_t oracle_count_references(size_t pool);
size_t oracle_count_parts(const struct model_slot *parent);
/* What counts against the client's quota. */
size_t oracle_count_held(int client, size_t pool);

/* A new live right that is otherwise as `like`. */
struct right *oracle_add(struct right like, enum standing standing, int client, uint64_t handle);
void oracle_end(struct right *right);
/* Ends a ticket or a place in a queue, and gives the client a handle in its stead. */
struct right *oracle_arrive(struct right *right, int client, uint64_t handle);
/* What a call on this handle may give. If it tells its holder of a revocation, the right ends. */
outcomes oracle_present(struct right *right, int client);
void oracle_revoke(int client, bool by_force);
void oracle_disconnect(int client);

/* 0, or why a send has to fail. */
int oracle_refusal(const struct model_queue *queue);
void oracle_push(struct model_queue *queue, struct right like);
/* NULL if it is empty. */
struct right *oracle_pop(struct model_queue *queue);
