/* Grants the acquires that the daemon makes for clients: takes, prepares and fills the slots, and
 * replies. Large slots are filled in steps, each of which checks that they are still held. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/model/attachment.h"
#include "daemon/model/template.h"
#include "daemon/net/call.h"

struct demand {
    struct attachment *attachment;
    struct template *template; /* or NULL */
    uint32_t count;
};

/* A waiter is one acquire. Its demands are met all or none. */
struct waiter {
    struct pending pending;
    struct list in_queue;
    struct pool *queued_at; /* NULL once it is granted */
    uint64_t arrival_number;
    int64_t since; /* in nanoseconds */
    int64_t deadline;
    uint64_t request_key; /* tells it from every other request of its client */
    uint16_t site;
    int ttl_ms;
    bool no_growth;   /* poold_try_acquire(): the pool grows only in the background */
    bool growth_only; /* the library does the waiting, and reports a failure itself */
    bool wants_marks; /* its client has a create hook */
    bool is_assembly;

    /* These are used from the grant until the reply. */
    struct job filling;
    uint64_t *handles;
    size_t position;
    size_t filled;

    size_t demand_count;
    struct demand demands[];
};

/* Returns how many slots the waiter needs of `pool`, or of all pools if that is NULL. */
uint32_t waiter_need(const struct waiter *waiter, const struct pool *pool);
/* Call this once its reply has been sent. */
void waiter_free(struct waiter *waiter);

/* Takes all of the waiter's slots, or none. Returns NULL, or else a pool that lacks some. */
struct pool *grant_take(struct waiter *waiter);
/* Gives the taken slots to the client, replies and frees the waiter, now or after filling them. */
void grant_deliver(struct waiter *waiter);
/* Gives the context's owner a slot that the daemon has taken in its own name. It first records the
 * request's key, so that cancelling or repeating the request can find the slot. */
void grant_hand_over(const struct ledger_context *context, uint32_t index, uint64_t request_key);
/* Undoes the taking of a slot whose handle nobody has seen. */
void grant_put_back(struct pool *pool, uint32_t index);
/* Puts back all that the previous daemon granted to a call that is now repeated. Call it first,
 * since the request may now be refused, or name other pools. */
void grant_undo(const struct call *call);
/* Returns true if the slot, which has this word, was granted to the request with this key. */
bool grant_was_for(const struct pool *pool, uint32_t index, uint64_t word, uint64_t request_key);
/* Adds a slot to an array in a reply. */
void put_granted_slot(struct writer *reply, uint64_t handle, bool with_pool, bool with_marks);
/* Writes the key "slots", with an element for each handle. */
void grant_put_slots(struct writer *reply, const uint64_t *handles, size_t count, bool with_pool,
                     bool with_marks);
