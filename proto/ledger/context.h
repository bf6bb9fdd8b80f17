/* A ledger context says who makes a transition, and on which ledger. The library and the daemon run
 * the same transitions, and differ only in their hooks. */
#pragma once

#include "proto/ledger/finding.h"
#include "proto/ledger/hints.h"

struct ledger_context;

struct ledger_hooks {
    void (*report)(const struct ledger_context *context, const struct finding *finding);
    /* Asks the daemon to look at the pool. Returns false if that could not be done now. */
    bool (*notify_daemon)(const struct ledger_context *context);
    /* If set, this is called before touching a slot that the context may have left earlier. */
    void (*entering)(const struct ledger_context *context, uint32_t index);
    /* If set, this is called after the last touch of a slot, just before it is let go. */
    void (*leaving)(const struct ledger_context *context, uint32_t index);
    /* If set, this is called when a slot has become free. */
    void (*freed)(const struct ledger_context *context, uint32_t index);
    /* If set, this releases the parts of a parent that has been given up. Without it, releasing a
     * parent returns ASK_DAEMON. */
    void (*release_parts)(const struct ledger_context *context, uint32_t index, uint64_t handle,
                          int delay_ms);
    /* Gives a parent's parts to `owner`, linked to its next handle. Set it with release_parts. */
    void (*move_parts)(const struct ledger_context *context, uint64_t handle, uint64_t next,
                       uint16_t owner);
    /* If set, this is called once a share cannot be undone, before the references become held. */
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
    uint8_t own_cache; /* 1 + the number of this thread's cache, or 0 */
    bool is_daemon;
};

/* Returns the owner that a word names in the middle of a step. The daemon names itself even when it
 * acts for a client, so that the next daemon can tell its unfinished steps from a client's. */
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
