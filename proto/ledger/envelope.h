/* An envelope is what a message says beyond its length and tag. A pool has one for each record, in
 * a memfd of their own, which the daemon makes when the first is needed.
 *
 * A sender writes the envelope while its slot is SENDING, and the receiver reads it once it holds
 * the slot, so the ledger's swaps order the two. The envelope names the handle that was sent. A
 * plain send writes none, and its receiver finds another handle there. */
#pragma once

#include <string.h>

#include "proto/ledger/ledger.h"

enum {
    ENVELOPE_EMPTY = 1, /* the message has no slot: the one that carries it means nothing */
    ENVELOPE_REPLY = 2,
};

struct envelope {
    uint64_t handle;
    int64_t sent_ns; /* by the daemon's CLOCK_MONOTONIC; 0: not recorded */
    uint64_t call;   /* see proto/channel/calls.h */
    uint32_t flags;
    uint32_t header_size;
    uint8_t header[LIMIT_HEADER];
    uint64_t spare[4];
};

#define ENVELOPE_FIELDS_SIZE offsetof(struct envelope, header)

static_assert(sizeof(struct envelope) == 320 && ENVELOPE_FIELDS_SIZE == 32, "shared layout");

static inline size_t envelopes_size(const struct ledger *ledger)
{
    return ((size_t)ledger->first_reference + ledger->reference_count) * sizeof(struct envelope);
}

/* Empties a private envelope. Only the used part of a header is ever read. */
static inline void envelope_init(struct envelope *envelope)
{
    memset(envelope, 0, ENVELOPE_FIELDS_SIZE);
}

/* The ledger's envelopes must be mapped. */
static inline void envelope_write(const struct ledger *ledger, uint64_t handle,
                                  const struct envelope *envelope)
{
    struct envelope *shared = &atomic_load(&ledger->envelopes)[handle_index(ledger, handle)];
    memcpy(shared, envelope, ENVELOPE_FIELDS_SIZE + envelope->header_size);
    shared->handle = handle;
}

/* Call this before undoing a send, since a plain send of the same handle may follow. */
static inline void envelope_erase(const struct ledger *ledger, uint64_t handle)
{
    struct envelope *all = atomic_load(&ledger->envelopes);
    if (all)
        all[handle_index(ledger, handle)].handle = 0;
}

/* Copies the envelope of the message that was sent as `handle`, with its header going to `header`.
 * If it has none, `out` is empty. */
static inline void envelope_read_apart(const struct ledger *ledger, uint64_t handle,
                                       struct envelope *out, uint8_t *header)
{
    const struct envelope *all = atomic_load(&ledger->envelopes);
    const struct envelope *shared = all ? &all[handle_index(ledger, handle)] : NULL;
    if (shared)
        memcpy(out, shared, ENVELOPE_FIELDS_SIZE);
    /* Another client can write the shared size, so the checks must use the copy. */
    atomic_signal_fence(memory_order_seq_cst);
    if (!shared || out->handle != handle || out->header_size > LIMIT_HEADER)
        envelope_init(out);
    else if (out->header_size) /* gcc would turn a memcpy() into a slow `rep movs` */
        memmove(header, shared->header, out->header_size);
}

static inline void envelope_read(const struct ledger *ledger, uint64_t handle, struct envelope *out)
{
    envelope_read_apart(ledger, handle, out, out->header);
}

/* Returns the handle that was sent, given the one that its receiver got. */
static inline uint64_t handle_as_sent(const struct ledger *ledger, uint64_t received)
{
    return received - ledger->generation_unit;
}
