/* The store: a memfd of the daemon's own, with all that its successor needs beside the ledgers.
 *
 *   header and totals | block | block | ...
 *
 * A block has a kind, and never moves. It holds either a record, which is a msgpack map that is
 * replaced as a whole, or a struct that is changed in place. One store of a word brings a block to
 * life or ends it, so the store is whole wherever the daemon is killed.
 *
 * A later release reads records by key, so it may add keys and spare fields freely. Anything else
 * needs a new STORE_VERSION, and code that still reads this one. Without a keeper the store is
 * private memory, and records are not written at all. */
#pragma once

#include <stdatomic.h>

#include "proto/wire/reader.h"
#include "proto/wire/writer.h"

#define STORE_VERSION 1

/* In the order in which they are restored. */
enum stored_kind {
    STORED_NOTHING,
    STORED_SETTINGS,
    STORED_POOL,
    STORED_POOL_TOTALS,
    STORED_TEMPLATE,
    STORED_CHANNEL,
    STORED_CLIENT,
    STORED_SITE,
    STORED_MEMBER,
    STORED_ENDPOINT,
    STORED_INTENT,
    STORED_LEAK,
    STORED_EVENT,
    STORED_KINDS
};

#define STORED_EVENT_COUNTS 32

/* The daemon's counts, and the ids that it gave out last. */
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

/* Makes one, or maps a private copy of the keeper's, so that a daemon that fails to restore it
 * has changed nothing. */
int store_open(struct failure *failure);
/* Once all is restored, puts the keeper's in that copy's place. No block may be made before. */
int store_take_over(struct failure *failure);
bool store_is_inherited(void);

/* A struct is drafted, filled in and committed. A draft is not zeroed; NULL if there is no room. */
void *store_draft(size_t size);
void store_commit(void *block, enum stored_kind kind);
/* Takes NULL, and a draft. */
void store_free(void *block);
size_t store_size_of(const void *block);

/* False if no record is to be written; otherwise the caller puts its keys, and saves it. */
bool store_begin(struct writer *saved);
/* Replaces *block, which may be NULL. Frees the writer. With no room, the old record stays, and the
 * error goes to `failure`, or if that is NULL, to the log. */
int store_save(void **block, enum stored_kind kind, struct writer *saved, struct failure *failure);

/* Keys of a report, kept in a record. The second returns a copy to free(), or NULL with the
 * failure. */
void put_stored_fields(struct writer *saved, const struct fields *fields);
struct fields *get_stored_fields(struct reader saved);

/* Each goes through the inherited blocks of a kind, oldest first, until `restore` fails. */
int store_each_map(enum stored_kind kind, int (*restore)(void *block, struct reader saved),
                   struct failure *failure);
int store_each_struct(enum stored_kind kind, size_t size,
                      int (*restore)(void *block, struct failure *failure),
                      struct failure *failure);

/* Between two stores that a successor must find in that order. No other process is reading. */
static inline void store_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* The next id from 1 to `most` that is free, going round from *last so that a freed one rests for
 * as long as it can; or 0. */
unsigned store_next_id(uint64_t *last, unsigned most, bool (*is_taken)(unsigned id));
