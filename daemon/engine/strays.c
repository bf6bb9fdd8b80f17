#include "daemon/engine/strays.h"

#include "daemon/base/log.h"
#include "daemon/engine/resize.h"
#include "daemon/engine/sizing.h"
#include "daemon/model/attachment.h"
#include "proto/base/text.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/circuit.h"

#define PERIOD_MS 1000
#define LEAST_LOGGED (UINT64_C(1) << 20)

static bool has_direct_client(const struct pool *pool)
{
    list_for_each(struct attachment, attachment, &pool->attachments, in_pool)
        if (attachment->direct)
            return true;
    return false;
}

static void give_back(const struct pool *pool, const void *from, const void *to)
{
    const struct memory *memory = &pool->ledger_memory;
    size_t start = (size_t)((const char *)from - (char *)memory->base);
    size_t end = (size_t)((const char *)to - (char *)memory->base);
    if (memory_has_pages(memory, start, end))
        memory_give_back(memory, start, end);
}

/* A direct client may begin to use another reference, cache or circuit at any time, and the loop
 * another reference. So these go only while there is no such client, and on the loop: they are 9
 * MiB at the most. */
static void give_back_unused(const struct pool *pool)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t from = ledger_references_end(ledger);
    uint32_t to = ledger->first_reference + ledger->reference_count;
    if (has_direct_client(pool))
        return;
    give_back(pool, &ledger->records[from], &ledger->records[to]);
    give_back(pool, &ledger->cold_records[from], &ledger->cold_records[to]);
    if (!ledger->caches)
        return;
    give_back(pool, &ledger->caches[caches_used(ledger)], &ledger->caches[CACHES]);
    give_back(pool, &ledger->circuits[circuits_used(ledger)], &ledger->circuits[CIRCUITS]);
}

/* Returns false if the pool is busy. */
static bool check(struct pool *pool)
{
    char size[TEXT_BYTES_SIZE];
    if (pool->extent.resizing)
        return false;
    give_back_unused(pool);
    uint64_t bytes = resize_stray_bytes(pool);
    if (!bytes && !resize_has_stray_records(pool))
        return true;
    if (!sizing_give_back_strays(pool))
        return false;
    if (bytes >= LEAST_LOGGED)
        log_line("pool \"%s\": giving back %s that a client touched outside the committed slots",
                 pool->name, text_bytes(size, bytes));
    return true;
}

bool strays_check_if_due(struct pool *pool, int64_t now)
{
    struct stray_state *state = &pool->strays;
    if (!pool->attachment_count && state->is_checked && state->opens == pool->opens)
        return false;
    if (now < state->due && pool->attachment_count)
        return true;
    state->due = now + PERIOD_MS;
    state->opens = pool->opens;
    state->is_checked = check(pool) && !pool->attachment_count;
    return !state->is_checked;
}
