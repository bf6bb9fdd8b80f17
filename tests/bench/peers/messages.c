#include "tests/bench/peers/messages.h"

#include <string.h>

#include "tests/bench/peers/handoff_loops.h"

static struct message_link ends;
static poold_message outgoing, incoming;

/* Returns false if the call is to be made again. */
LOOP_INLINE bool went_through(int result, const char *what)
{
    if (result != 0 && result != POOLD_E_TIMEOUT)
        errx(1, "%s: %s", what, poold_last_error());
    return result == 0;
}

LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index)
{
    (void)index;
    if (poold_acquire(ends.pool, slot, 0) != 0)
        errx(1, "acquire: %s", poold_last_error());
}

LOOP_INLINE void peer_release(poold_slot *slot, size_t index)
{
    (void)index;
    if (poold_release(ends.client, slot->handle) != 0)
        errx(1, "release: %s", poold_last_error());
}

LOOP_INLINE void peer_release_received(poold_slot *slot)
{
    peer_release(slot, 0);
}

/* The header ends with a copy of the slot's stamp, which the receiver compares. */
LOOP_INLINE bool peer_send(poold_slot *slot)
{
    outgoing.slot = *slot;
    memcpy(outgoing.header + ends.header_size - sizeof(uint64_t), slot->data, sizeof(uint64_t));
    return went_through(poold_send_message(ends.outbox, &outgoing, ends.timeout_ms), "send");
}

LOOP_INLINE bool peer_receive(poold_slot *slot)
{
    if (!went_through(poold_recv_message(ends.inbox, &incoming, ends.timeout_ms), "receive"))
        return false;
    *slot = incoming.slot;
    if (incoming.header_size != ends.header_size ||
        memcmp(incoming.header + ends.header_size - sizeof(uint64_t), slot->data,
               sizeof(uint64_t)) != 0)
        errx(1, "a slot arrived with another header");
    return true;
}

static void call(uint64_t number, uint64_t flags)
{
    uint64_t id;
    peer_acquire(&outgoing.slot, 0);
    handoff_stamp(&outgoing.slot, number | flags);
    while (!went_through(poold_call_start(ends.outbox, &outgoing, ends.timeout_ms, &id), "call"))
        handoff_relax();
    while (!went_through(poold_call_finish(ends.outbox, id, &incoming, ends.timeout_ms), "finish"))
        handoff_relax();
    if (!(handoff_read(&incoming.slot, number) & STAMP_ANSWER))
        errx(1, "request %" PRIu64 " came back unanswered", number);
    peer_release(&incoming.slot, 0);
}

/* Answers each request in its own slot. */
static void serve(uint64_t number)
{
    for (uint64_t stamp = 0; !(stamp & STAMP_LAST); number++) {
        while (!went_through(poold_recv_message(ends.inbox, &incoming, ends.timeout_ms), "receive"))
            handoff_relax();
        stamp = handoff_read(&incoming.slot, number);
        handoff_stamp(&incoming.slot, stamp | STAMP_ANSWER);
        if (poold_reply(ends.inbox, &incoming) != 0)
            errx(1, "reply: %s", poold_last_error());
    }
}

void messages_hand_off(const struct message_link *link, const struct handoff_job *job)
{
    ends = *link;
    outgoing.header_size = link->header_size;
    if (!link->calls)
        handoff_run(job);
    else if (job->kind == HANDOFF_FOLLOW)
        serve(job->first);
    else
        for (size_t i = 0; i < job->count; i++)
            call(job->first + i, job->kind == HANDOFF_END ? STAMP_LAST : 0);
}
