/* The process's table of call sites.
 *
 * A site gets its id from its contents, so a plugin that is loaded again, or a caller that makes
 * its sites on the fly, uses no new ids. The table only grows, and takes no lock. */
#pragma once

#include <poolclient.h>

#include "proto/ledger/journal.h"

#define SITE_UNRECORDED UINT16_MAX

/* These return the site's id, and add the site if it is new; or SITE_UNRECORDED if it is empty or
 * the table is full. The last one caches the id in the program's own poold_site. */
uint16_t site_intern(const struct site *site);
uint16_t site_intern_line(const char *file, uint32_t line, const char *function,
                          const uint64_t *frames, size_t frame_count);
uint16_t site_intern_cached(poold_site *site);
/* Returns NULL for 0 and for SITE_UNRECORDED. */
poold_site *site_by_id(uint16_t id);
/* Stacks may fill three quarters of the table, so that they never crowd out a source line. */
bool site_table_has_room_for_stacks(void);
void site_copy_to_journal(struct journal *journal, uint16_t id);

static inline uint16_t site_cached_id(const poold_site *site)
{
    return __atomic_load_n(&site->id, __ATOMIC_ACQUIRE); /* pairs with site_intern_cached() */
}
