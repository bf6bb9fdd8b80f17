#include "daemon/engine/broken_assembly.h"

#include "daemon/engine/assembly.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/publish.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"

static bool take_back(struct pool *pool, uint32_t index, uint64_t word, enum daemon_reason reason)
{
    struct ledger_context daemon = pool_context(pool, NULL, reason);
    bool is_done = slot_take_back(&daemon, index, word, NO_DELAY);
    if (is_done)
        pool_note_taken_back(pool);
    return is_done;
}

bool assembly_drop_if_cut(struct pool *pool, uint32_t index)
{
    uint64_t parts[LIMIT_PARTS], word = ledger_word(&pool->ledger, index);
    bool is_cut = false;
    if ((word_state(word) == SLOT_OFFERED || word_state(word) == SLOT_QUEUED) &&
        slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT)
        assembly_follow(handle_make(&pool->ledger, index, word), parts, &is_cut);
    return is_cut && take_back(pool, index, word, REASON_OPERATOR);
}

void assembly_collect(struct pool *pool, uint32_t index, uint64_t word)
{
    if (word_state(word) == SLOT_OFFERED || word_state(word) == SLOT_QUEUED)
        assembly_drop_if_cut(pool, index);
    if (word_state(word) != SLOT_PART || word_owner(word) != OWNER_NONE)
        return;
    uint64_t parent = load_relaxed(&pool->ledger.cold_records[index].parent);
    uint32_t at = 0;
    struct pool *home = assembly_locate(parent, &at);
    uint64_t theirs = home && !home->removed ? ledger_word(&home->ledger, at) : 0;
    /* The parent goes first, since its pool's sweep may come after this one. */
    if (word_state(theirs) <= SLOT_FREE || handle_make(&home->ledger, at, theirs) != parent ||
        assembly_drop_if_cut(home, at))
        take_back(pool, index, word, REASON_RECLAIMED);
}
