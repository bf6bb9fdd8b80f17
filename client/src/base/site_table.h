/* The process's table of call sites.
 *
 * A site gets its number from its contents, so a plugin that is loaded again, or a caller that
 * makes its sites on the fly, uses no new ones. The table only grows, and takes no lock. Each
 * client copies a site into its journal before it first names it in a ledger. */
#pragma once

#include <poolclient.h>

#include "proto/ledger/journal.h"

#define SITE_UNRECORDED UINT16_MAX

/* NULL for one that is not recorded. */
const poold_site *site_by_id(uint16_t id);

/* SITE_UNRECORDED if the table is full. */
uint16_t site_intern(const struct site *site);
poold_site *site_entry(uint16_t id);
bool site_is_interned(uint16_t id);
bool site_table_has_room_for_stacks(void);
void site_copy_to_journal(struct journal *journal, uint16_t id);
uint16_t site_intern_line(const char *file, uint32_t line, const char *function,
                          const uint64_t *frames, size_t frame_count);

static inline uint16_t site_cached_id(const poold_site *site)
{
    return __atomic_load_n(&site->id, __ATOMIC_ACQUIRE); /* pairs with site_for_client() */
}
