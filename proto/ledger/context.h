/* Who makes a transition. The library and the daemon run the same transitions, and differ only in
 * what they do with the outcome. */
#pragma once

#include "proto/ledger/finding.h"
#include "proto/ledger/hints.h"

struct ledger_context;

struct ledger_hooks {
    void (*report)(const struct ledger_context *context, const struct finding *finding);
    /* Asks the daemon to look at the pool. False if that could not be done now. */
    bool (*notify_daemon)(const struct ledger_context *context);
    /* Optional: the party is about to touch a slot that it may have let go before. */
    void (*entering)(const struct ledger_context *context, uint32_t index);
    /* Optional: the party has touched the slot for the last time, and is about to let it go. */
    void (*leaving)(const struct ledger_context *context, uint32_t index);
    /* Optional: a slot has become free. */
    void (*freed)(const struct ledger_context *context, uint32_t index);
    /* Optional: a parent has been given up, so its parts must go. Without this hook, releasing a
     * parent returns ASK_DAEMON. */
    void (*release_parts)(const struct ledger_context *context, uint32_t index, uint64_t handle,
                          int delay_ms);
    /* With `disband`: gives a parent's parts to `owner`, and ties them to its next handle. */
    void (*move_parts)(const struct ledger_context *context, uint64_t handle, uint64_t next,
                       uint16_t owner);
    /* Optional: a share can no longer be undone, and these references are about to be the party's.
     */
    void (*shared)(const struct ledger_context *context, const uint64_t *references, size_t count);
};

enum {
    ASK_DAEMON = 1
};

struct ledger_context {
    const struct ledger *ledger;
    const struct ledger_hooks *hooks;
    struct hints *hints;
    uint64_t token; /* see markers.h */
    uint16_t owner;
    uint16_t site;
    bool is_daemon;
};

/* Whom a word names in the middle of a step. The daemon names itself, also when it acts for a
 * client, so that its successor can tell what it left half done from what a client is doing. */
static inline uint16_t context_busy_owner(const struct ledger_context *context)
{
    return context->is_daemon ? OWNER_DAEMON : context->owner;
}

static inline void context_enter_slot(const struct ledger_context *context, uint32_t index)
{
    if (context->hooks->entering && !ledger_is_reference(context->ledger, index))
        context->hooks->entering(context, index);
}

static inline void context_leave_slot(const struct ledger_context *context, uint32_t index)
{
    if (context->hooks->leaving && !ledger_is_reference(context->ledger, index))
        context->hooks->leaving(context, index);
}
