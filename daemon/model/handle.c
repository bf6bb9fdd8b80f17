#include "daemon/model/handle.h"

#include <inttypes.h>

#include "proto/ledger/classify.h"

struct pool *pool_of_handle(uint64_t handle)
{
    struct pool *pool = pool_by_id(handle_pool(handle));
    bool has_record = pool && ledger_has_record(&pool->ledger, handle_index(&pool->ledger, handle));
    return has_record ? pool : NULL;
}

bool client_holds(const struct client *client, uint64_t handle)
{
    const struct pool *pool = pool_of_handle(handle);
    return pool && handle_classify(&pool->ledger, handle,
                                   ledger_word(&pool->ledger, handle_index(&pool->ledger, handle)),
                                   client->owner) == 0;
}

uint32_t handle_shown_index(const struct pool *pool, uint64_t handle)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_is_reference(ledger, index) || !ledger_has_record(ledger, index))
        return index;
    uint64_t evidence = load_relaxed(&ledger->cold_records[index].last_parent);
    uint64_t generation = handle_generation(ledger, handle, ledger_word(ledger, index));
    /* The evidence has the reference's first generation, and each claim or receive adds one. */
    bool is_later = (int32_t)((uint32_t)(evidence >> 32) - (uint32_t)generation) > 0;
    return evidence && !is_later ? (uint32_t)evidence : NO_SLOT;
}

int fail_for_handle(struct failure *failure, int error, uint64_t handle)
{
    const struct pool *pool = pool_of_handle(handle);
    if (!pool)
        return fail(failure, error, "%" PRIu64 " is not a handle", handle);
    uint32_t index = handle_index(&pool->ledger, handle);
    uint64_t word = ledger_word(&pool->ledger, index);
    bool is_part =
        word_state(word) == SLOT_PART && handle_make(&pool->ledger, index, word) == handle;
    if (handle_shown_index(pool, handle) == NO_SLOT)
        return fail(failure, error, "pool \"%s\": %s", pool->name, error_text(error));
    return fail(failure, error, "pool \"%s\", slot %" PRIu32 ": %s", pool->name,
                handle_shown_index(pool, handle),
                error == E_INVALID && is_part ? "a part goes only with its parent"
                                              : error_text(error));
}
