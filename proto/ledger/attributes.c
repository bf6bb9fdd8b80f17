#include "proto/ledger/attributes.h"

#include "proto/ledger/classify.h"

uint32_t slot_attributes(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    if (!(word & FLAG_ATTRIBUTES) || !(word_is_held(word) || word_is_in_transit(word)))
        return 0;
    uint32_t attributes = load_relaxed(&ledger->cold_records[index].attributes);
    return (attributes & ATTRIBUTE_TEMPLATE) <= LIMIT_TEMPLATES ? attributes : 0;
}

bool slot_needs_daemon(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    return word & FLAG_ATTRIBUTES && !context->hooks->release_parts &&
           slot_attributes(context->ledger, index, word) & ATTRIBUTE_PARENT;
}

static void count_template(const struct ledger *ledger, uint32_t attributes, int32_t change)
{
    if (attributes & ATTRIBUTE_TEMPLATE)
        gauge_add(&ledger->template_counters[attributes & ATTRIBUTE_TEMPLATE].usage, change);
}

int slot_flag(const struct ledger_context *context, uint64_t handle, unsigned flags)
{
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t word = 0;
        int error = slot_verify(context, handle, &word);
        if (error ||
            ledger_swap(context->ledger, handle_index(context->ledger, handle), word, word | flags))
            return error;
    }
    return E_BUSY;
}

int slot_set_attributes(const struct ledger_context *context, uint64_t handle, uint32_t attributes)
{
    const struct ledger *ledger = context->ledger;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = 0;
    int error = slot_verify(context, handle, &word);
    if (error)
        return error;

    uint32_t old = slot_attributes(ledger, index, word);
    store_relaxed(&ledger->cold_records[index].attributes, attributes | (old & ATTRIBUTE_PARENT));
    error = slot_flag(context, handle, FLAG_ATTRIBUTES);
    if (!error) {
        count_template(ledger, old, -1);
        count_template(ledger, attributes, 1);
    }
    return error;
}

uint32_t slot_drop_attributes(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    uint32_t attributes = slot_attributes(ledger, index, word);
    count_template(ledger, attributes, -1);
    return attributes;
}
