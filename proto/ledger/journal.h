/* A journal is memory shared between the daemon and one library client. The client writes its call
 * sites, its findings and its waits there with no system call and no lock, and they outlive it. The
 * daemon trusts none of it. */
#pragma once

#include "proto/ledger/finding.h"
#include "proto/ledger/site.h"
#include "proto/ledger/snapshot.h"

#define JOURNAL_REPORTS 252
#define JOURNAL_WAITS 64
#define JOURNAL_REMOVED_POOLS 16

/* `state` is  order:24 | count:40.  0 is an empty cell, and a count of 0 one being written. The
 * client adds to the count of an equal finding, and the daemon swaps the whole to 0. */
struct journal_report {
    _Atomic uint64_t state;
    _Atomic uint64_t key;
    _Atomic uint64_t finding[sizeof(struct finding) / 8];
    uint64_t spare;
};

/* Describes a thread that is asleep on a direct pool. */
struct journal_wait {
    _Atomic uint64_t what; /* pool:16 | site:16 | count:32, or 0 */
    _Atomic uint64_t since_tick;
};

struct journal {
    _Atomic uint32_t catalog_epoch; /* the daemon changes it when pools or templates change */
    _Atomic uint32_t order;
    _Atomic uint32_t reports_used; /* no cell from here on has ever been written */
    _Atomic uint32_t sites_used;   /* no site id from here on has ever been written */
    struct snapshot snapshot;
    _Atomic uint64_t said_goodbye; /* tells a daemon that was away during the goodbye */
    /* The daemon lists ids of removed pools that the library retains, from the start, and then 0s.
     * As the library closes them, any others move up. */
    _Atomic uint16_t removed_pools[JOURNAL_REMOVED_POOLS];
    uint64_t spare[14];
    struct journal_report reports[JOURNAL_REPORTS];
    struct journal_wait waits[JOURNAL_WAITS];
    _Atomic uint32_t site_places[SITE_IDS]; /* 1 + each site's offset in `text`; 0: none */
    _Alignas(8) char text[SITE_TEXT_BYTES];
};

static_assert(sizeof(struct journal_report) == 64, "shared layout");
static_assert(offsetof(struct journal, reports) == 256, "shared layout");
static_assert(offsetof(struct journal, waits) == 16384, "shared layout");
static_assert(offsetof(struct journal, site_places) == 17408, "shared layout");
static_assert(offsetof(struct journal, text) == 148480, "shared layout");

struct journal_entry {
    struct finding finding;
    uint64_t count;
    uint32_t age; /* how many reports have been filed since */
};

/* Files a finding, and flags the ledger so that the daemon collects it. If the journal is full, the
 * finding is only counted, in the ledger. */
void journal_file(struct journal *journal, const struct ledger *ledger, uint16_t owner,
                  const struct finding *finding);
/* Takes the reports out, oldest first, and returns their number. */
size_t journal_drain(struct journal *journal, struct journal_entry out[JOURNAL_REPORTS]);

/* Threads may publish the same site at once: they write the same bytes to the same place. */
void journal_publish_site(struct journal *journal, uint16_t id, uint32_t offset,
                          const struct site *site);
bool journal_read_site(const struct journal *journal, uint16_t id, union site_buffer *out);

/* Returns NULL if every cell is taken. The wait is then not listed. */
struct journal_wait *journal_begin_wait(struct journal *journal, unsigned pool, uint16_t site,
                                        uint32_t count, uint32_t tick);
void journal_end_wait(struct journal_wait *wait);
