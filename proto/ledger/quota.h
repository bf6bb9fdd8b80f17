/* Enforces `per_client_max` with a private count of what one client holds in one pool.
 *
 * The count follows that client's own acquires and releases. Slots that the daemon takes away leave
 * it too high, never too low, so it is recounted from the ledger only before a refusal, or when the
 * settings have changed. The caller serialises these calls with the acquires that they admit. */
#pragma once

#include "proto/ledger/ledger.h"

struct quota {
    uint32_t held;
    uint32_t pending; /* admitted, and not yet granted or refused */
    uint32_t settings_epoch;
    uint32_t holdings_epoch;
};

/* Adds `count` to what is pending and returns true, if the client's quota has room. */
bool quota_admit(struct quota *quota, const struct ledger *ledger, uint16_t owner, uint32_t count);
void quota_settle(struct quota *quota, uint32_t count, bool granted);
/* Counts a slot that was handed off to the client. A quota never refuses those. */
void quota_receive(struct quota *quota);
/* `error` is what slot_release() returned. */
void quota_release(struct quota *quota, int error);
/* Scans the ledger. A quota counts revoked slots, which nobody else can have, but no references. */
uint32_t ledger_count_held(const struct ledger *ledger, uint16_t owner, bool for_quota);
