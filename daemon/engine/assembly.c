#include "daemon/engine/assembly.h"

#include "daemon/model/publish.h"
#include "proto/ledger/acquire.h"
#include "proto/ledger/release.h"

struct pool *assembly_locate(uint64_t handle, uint32_t *index)
{
    struct pool *pool = pool_by_id(handle_pool(handle));
    *index = pool ? handle_index(&pool->ledger, handle) : 0;
    return pool && *index < pool->extent.high ? pool : NULL;
}

void assembly_link(const uint64_t *handles, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = 0;
        const struct pool *pool = assembly_locate(handles[i], &index);
        if (!pool)
            continue;
        const struct ledger *ledger = &pool->ledger;
        store_relaxed(&ledger->cold_records[index].next, i + 1 < count ? handles[i + 1] : 0);
        store_relaxed(&ledger->cold_records[index].parent, i ? handles[0] : 0);
        uint64_t word = ledger_word(ledger, index);
        if (i)
            ledger_swap(ledger, index, word,
                        word_with(word, word_owner(word), SLOT_PART | (word & FLAG_ATTRIBUTES)));
    }
}

static bool pool_is_gone(uint64_t handle)
{
    const struct pool *pool = pool_by_id(handle_pool(handle));
    return !pool || pool->removed;
}

size_t assembly_follow(uint64_t parent, uint64_t parts[LIMIT_PARTS], bool *lost_a_part)
{
    size_t count = 0;
    uint32_t index = 0;
    struct pool *pool = assembly_locate(parent, &index);
    *lost_a_part = false;
    while (pool && count < LIMIT_PARTS) {
        uint64_t part = load_relaxed(&pool->ledger.cold_records[index].next);
        *lost_a_part = part && pool_is_gone(part);
        pool = *lost_a_part ? NULL : assembly_locate(part, &index);
        if (!pool || load_relaxed(&pool->ledger.cold_records[index].parent) != parent)
            break;
        uint64_t word = ledger_word(&pool->ledger, index);
        if (word_state(word) == SLOT_PART && handle_make(&pool->ledger, index, word) == part)
            parts[count++] = part;
    }
    return count;
}

size_t assembly_parts(uint64_t parent, uint64_t parts[LIMIT_PARTS])
{
    bool lost_a_part = false;
    return assembly_follow(parent, parts, &lost_a_part);
}

void assembly_revoke(uint64_t parent)
{
    uint64_t parts[LIMIT_PARTS];
    uint32_t index = 0;
    for (size_t i = assembly_parts(parent, parts); i-- > 0;) {
        struct pool *pool = assembly_locate(parts[i], &index);
        atomic_fetch_or(&pool->ledger.records[index].word, FLAG_PARENT_REVOKED);
    }
}

void assembly_move(const struct ledger_context *context, uint64_t handle, uint64_t next,
                   uint16_t owner)
{
    uint64_t parts[LIMIT_PARTS];
    uint32_t index = 0;
    for (size_t i = assembly_parts(handle, parts); i-- > 0;) {
        struct pool *pool = assembly_locate(parts[i], &index);
        const struct ledger *ledger = &pool->ledger;
        uint64_t word = ledger_word(ledger, index);
        uint64_t moved = word_with(word, owner, word & (WORD_STATE | WORD_FLAGS));
        if (ledger_swap(ledger, index, word, moved) && next != handle)
            record_acquire(ledger, &ledger->records[index], moved, site_handed(context->site));
        /* Do this last, and the last part first, so that a killed daemon leaves a whole chain. */
        atomic_store(&ledger->cold_records[index].parent, next);
        if (pool_features(pool) & FEATURE_QUOTA) /* a count has gone up, so all recount */
            atomic_fetch_add(&ledger->header->settings_epoch, 1);
    }
}

void assembly_release_parts(const struct ledger_context *context, uint32_t index, uint64_t handle,
                            int delay_ms)
{
    uint64_t parts[LIMIT_PARTS];
    for (size_t i = assembly_parts(handle, parts); i-- > 0;) {
        struct pool *pool = assembly_locate(parts[i], &index);
        struct ledger_context same = *context;
        same.ledger = &pool->ledger;
        same.hints = pool->hints;
        uint64_t word = ledger_word(&pool->ledger, index);
        if (word_state(word) == SLOT_PART && slot_take_back(&same, index, word, delay_ms))
            pool_note_taken_back(pool);
    }
    pool_note_taken_back(context_pool(context));
}
