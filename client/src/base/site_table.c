#include "client/src/base/site_table.h"

#include <string.h>

#include "client/src/base/tsan.h"
#include "proto/base/hash.h"

#define BUCKETS (2 * SITE_IDS)

static _Alignas(8) char text[SITE_TEXT_BYTES];
static uint32_t offsets[SITE_IDS];
static poold_site entries[SITE_IDS];
static _Atomic uint16_t buckets[BUCKETS];
static _Atomic uint64_t used = UINT64_C(1) << 32; /* next id:32 | bytes of `text`:32 */

static const struct site *stored_site(uint16_t id)
{
    return (const struct site *)(void *)(text + offsets[id]);
}

static uint16_t store(const struct site *site)
{
    TSAN_HIDE();
    size_t size = site_size(site);
    uint64_t before = atomic_load(&used);
    do {
        if (before >> 32 == SITE_IDS || (uint32_t)before + size > SITE_TEXT_BYTES)
            return SITE_UNRECORDED;
    } while (!atomic_compare_exchange_weak(&used, &before, before + (UINT64_C(1) << 32) + size));

    uint16_t id = (uint16_t)(before >> 32);
    offsets[id] = (uint32_t)before;
    const struct site *stored = memcpy(text + offsets[id], site, size);
    entries[id] = (poold_site){site_file(stored), site_function(stored), site->line, id};
    return id;
}

uint16_t site_intern(const struct site *site)
{
    size_t size = site_size(site);
    uint16_t ours = 0;
    for (size_t at = hash_bytes(0, site, size) % BUCKETS;; at = (at + 1) % BUCKETS) {
        uint16_t id = atomic_load(&buckets[at]);
        if (!id) {
            if (!ours)
                ours = store(site);
            /* The swap publishes what store() wrote to whoever finds the id here. */
            if (ours == SITE_UNRECORDED || atomic_compare_exchange_strong(&buckets[at], &id, ours))
                return ours;
        }
        if (site_size(stored_site(id)) == size && memcmp(stored_site(id), site, size) == 0)
            return id;
    }
}

uint16_t site_intern_line(const char *file, uint32_t line, const char *function,
                          const uint64_t *frames, size_t frame_count)
{
    union site_buffer buffer;
    if ((!file || !*file) && !frame_count)
        return SITE_UNRECORDED;
    site_build(&buffer, file ? file : "", line, function ? function : "", frames, frame_count);
    return site_intern(&buffer.site);
}

uint16_t site_intern_cached(poold_site *site)
{
    uint16_t id = site_cached_id(site);
    if (id == SITE_UNRECORDED || (id && id < atomic_load(&used) >> 32))
        return id;
    id = site_intern_line(site->file, site->line, site->function, NULL, 0);
    __atomic_store_n(&site->id, id, __ATOMIC_RELEASE); /* pairs with site_cached_id() */
    return id;
}

poold_site *site_by_id(uint16_t id)
{
    return id && id < SITE_IDS ? &entries[id] : NULL;
}

bool site_table_has_room_for_stacks(void)
{
    uint64_t fill = atomic_load(&used);
    return fill >> 32 < SITE_IDS / 4 * 3 && (uint32_t)fill < SITE_TEXT_BYTES / 4 * 3;
}

void site_copy_to_journal(struct journal *journal, uint16_t id)
{
    TSAN_HIDE();
    journal_publish_site(journal, id, offsets[id], stored_site(id));
}
