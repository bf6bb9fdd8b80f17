/* Who makes a transition. The library and the daemon run the same transitions, and differ only in
 * what they do with the outcome. */
#pragma once

#include "proto/ledger/finding.h"
#include "proto/ledger/hints.h"

struct party;

struct party_hooks {
    void (*report)(const struct party *party, const struct finding *finding);
    /* Asks the daemon to look at the pool. False if that could not be done now. */
    bool (*ring)(const struct party *party);
    /* Optional: the party is about to touch a slot that it may have let go before. */
    void (*entering)(const struct party *party, uint32_t index);
    /* Optional: the party has touched the slot for the last time, and is about to let it go. */
    void (*leaving)(const struct party *party, uint32_t index);
    /* Optional: a slot has become free. */
    void (*freed)(const struct party *party, uint32_t index);
    /* Optional: a parent has been given up, so its parts must go. Without this hook, releasing a
     * parent returns ASK_DAEMON. */
    void (*disband)(const struct party *party, uint32_t index, uint64_t handle, int delay_ms);
    /* With `disband`: gives a parent's parts to `owner`, and ties them to its next handle. */
    void (*move_parts)(const struct party *party, uint64_t handle, uint64_t next, uint16_t owner);
    /* Optional: a share can no longer be undone, and these references are about to be the party's.
     */
    void (*shared)(const struct party *party, const uint64_t *references, size_t count);
};

enum {
    ASK_DAEMON = 1
};

struct party {
    const struct ledger *ledger;
    const struct party_hooks *hooks;
    struct hints *hints;
    uint64_t token; /* see markers.h */
    uint16_t owner;
    uint16_t site;
    bool is_daemon;
};

/* Whom a word names in the middle of a step. The daemon names itself, also when it acts for a
 * client, so that its successor can tell what it left half done from what a client is doing. */
static inline uint16_t party_hand(const struct party *party)
{
    return party->is_daemon ? OWNER_DAEMON : party->owner;
}

static inline void party_enter_slot(const struct party *party, uint32_t index)
{
    if (party->hooks->entering && !ledger_is_reference(party->ledger, index))
        party->hooks->entering(party, index);
}

static inline void party_leave_slot(const struct party *party, uint32_t index)
{
    if (party->hooks->leaving && !ledger_is_reference(party->ledger, index))
        party->hooks->leaving(party, index);
}
