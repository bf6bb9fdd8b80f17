/* The store is a memfd of the daemon's own, with all that the next daemon needs beside the ledgers.
 *
 *   header and totals | block | block | ...
 *
 * A block has a kind, and never moves. It holds either a msgpack map that is replaced as a whole,
 * or a struct that is changed in place. One store of a word brings a block to life or ends it, so
 * the store is whole wherever the daemon is killed.
 *
 * A later release reads maps by key, so it may add keys and spare fields freely. Anything else
 * needs a new STORE_VERSION, and code that still reads this one. Without an fd store the store is
 * private memory, and maps are not written at all. */
#pragma once

#include <stdatomic.h>

#include "proto/wire/reader.h"
#include "proto/wire/writer.h"

/* Version 2 only adds to 1. It keeps poold 0.1 from misreading cached slots and newer channels. */
#define STORE_VERSION 2

/* The kinds are restored in this order. */
enum stored_kind {
    STORED_NOTHING,
    STORED_SETTINGS,
    STORED_POOL,
    STORED_POOL_TOTALS,
    STORED_TEMPLATE,
    STORED_CHANNEL,
    STORED_CLIENT,
    STORED_SITE,
    STORED_ATTACHMENT,
    STORED_ENDPOINT,
    STORED_INTENT,
    STORED_LEAK,
    STORED_EVENT,
    STORED_KINDS
};

#define STORED_EVENT_COUNTS 32

/* Holds the daemon's counts, and the ids that it gave out last. */
struct totals {
    uint64_t instance; /* random: the same for all daemons that have had this state */
    uint64_t restarts;
    uint64_t client_id, endpoint_id;
    uint64_t pool_id, pool_serial, template_id, template_serial, channel_id;
    uint64_t forgotten_leaks;
    uint64_t destroyed_acquires; /* of the pools that have gone */
    uint64_t spare[21];
    uint64_t events[STORED_EVENT_COUNTS];
    uint64_t forgotten_owners[1024]; /* a bit for each; see owners.h */
};

static_assert(EVENT_COUNT <= STORED_EVENT_COUNTS && sizeof(struct totals) == 8704, "stored format");

extern struct totals *totals;

/* Creates a store, or maps a private copy of the inherited one, so that a daemon that fails to
 * restore it has changed nothing. */
int store_open(struct failure *failure);
/* Replaces that copy with the real store once all is restored. No block may be made before. */
int store_take_over(struct failure *failure);

/* To store a struct, draft it, fill it in and commit it. A draft is not zeroed, and may be NULL. */
void *store_draft(size_t size);
void store_commit(void *block, enum stored_kind kind);
/* Frees a block or a draft. Does nothing if `block` is NULL. */
void store_free(void *block);
size_t store_size_of(const void *block);

/* Starts a map for store_save(). Returns false if there is no fd store, and so nothing to save. */
bool store_begin(struct writer *writer);
/* Stores the map in place of *block, which may be NULL, and frees the writer. If there is no room,
 * the old map stays, and the error goes to `failure`, or to the log if that is NULL. */
int store_save(void **block, enum stored_kind kind, struct writer *writer, struct failure *failure);

/* These save and restore a report's keys. The getter returns a copy to free(), or NULL on
 * failure. */
void put_stored_fields(struct writer *writer, const struct fields *fields);
struct fields *get_stored_fields(struct reader reader);

/* These call `restore` for each inherited block of a kind, oldest first, until it fails. */
int store_each_map(enum stored_kind kind, int (*restore)(void *block, struct reader reader),
                   struct failure *failure);
int store_each_struct(enum stored_kind kind, size_t size,
                      int (*restore)(void *block, struct failure *failure),
                      struct failure *failure);

/* Orders two writes for the next daemon. Nobody reads meanwhile, so a compiler fence will do. */
static inline void store_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* Returns the next free id from 1 to `most`, or 0. It goes round from *last, so that a freed id
 * stays unused for as long as possible. */
unsigned store_next_id(uint64_t *last, unsigned most, bool (*is_taken)(unsigned id));
