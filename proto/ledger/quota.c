#include "proto/ledger/quota.h"

#include "proto/wire/errors.h"

static uint32_t count_range(const struct ledger *ledger, uint32_t from, uint32_t to, uint16_t owner,
                            bool with_revoked)
{
    uint32_t count = 0;
    for (uint32_t index = from; index < to; index++) {
        uint64_t word = ledger_word(ledger, index);
        count += word_owner(word) == owner && word_is_held(word) &&
                 (with_revoked || word_state(word) != SLOT_REVOKED);
    }
    return count;
}

uint32_t ledger_count_held(const struct ledger *ledger, uint16_t owner, bool for_quota)
{
    uint32_t references_end = for_quota ? 0 : ledger_references_end(ledger);
    return count_range(ledger, 0, ledger_frontier(ledger), owner, for_quota) +
           count_range(ledger, ledger->first_reference, references_end, owner, false);
}

static bool fits(const struct quota *quota, uint32_t count, uint32_t limit)
{
    return (uint64_t)quota->held + quota->pending + count <= limit;
}

bool quota_admit(struct quota *quota, const struct ledger *ledger, uint16_t owner, uint32_t count)
{
    const struct ledger_header *header = ledger->header;
    if (load_relaxed(&header->features) & FEATURE_QUOTA) {
        uint32_t limit = load_relaxed(&header->per_client_max);
        uint32_t settings = atomic_load(&header->settings_epoch);
        uint32_t holdings = atomic_load(&header->holdings_epoch);
        if (settings != quota->settings_epoch ||
            (!fits(quota, count, limit) && holdings != quota->holdings_epoch)) {
            quota->held = ledger_count_held(ledger, owner, true);
            quota->settings_epoch = settings;
            /* A pending acquire may be in the ledger already, and so be counted twice. */
            quota->holdings_epoch = quota->pending ? holdings - 1 : holdings;
        }
        if (!fits(quota, count, limit))
            return false;
    }
    quota->pending += count;
    return true;
}

void quota_settle(struct quota *quota, uint32_t count, bool granted)
{
    quota->pending -= count;
    if (granted)
        quota->held += count;
}

void quota_receive(struct quota *quota)
{
    quota->held++;
}

void quota_release(struct quota *quota, int error)
{
    if (error == E_REVOKED) /* a recount may have dropped it already */
        quota->holdings_epoch--;
    else if (!error && quota->held)
        quota->held--;
}
