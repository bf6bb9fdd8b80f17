/* A service is a channel whose ring 0 queues requests for its servers, and whose other rings each
 * carry one caller's replies. After the rings comes a table of calls for each caller.
 *
 *   FREE -> STARTING -> WAITING -> a server's owner id -> FREE
 *                          |              |
 *                          +--> FAILED <--+
 *
 * The caller begins and ends a call. A server writes its id just after it has taken the request.
 * The daemon fails a call whose server has gone, or whose request is neither queued nor held by a
 * server. A reply may still be in the ring by then, so the caller looks there before it gives up.
 *
 * The daemon also drops a reply whose call has ended, since the caller may never look again.
 *
 * A call's id is  count:30 | entry:8 | ring:6.  An entry's count outlasts its caller, so a late
 * reply cannot pass for one to the ring's next caller. */
#pragma once

#include "proto/channel/channel.h"

enum call_status {
    CALL_FREE,
    /* The values up to here are the owner ids of servers. */
    CALL_STARTING = OWNER_DAEMON + 1,
    CALL_WAITING,
    CALL_FAILED,
};

#define CALL_STATUS_BITS 20
#define CALL_ID_MAX (UINT64_MAX >> CALL_STATUS_BITS)

static inline uint32_t call_ring(uint64_t call)
{
    return call % LIMIT_SUBSCRIBERS;
}

static inline uint32_t call_index(uint64_t call)
{
    return call / LIMIT_SUBSCRIBERS % LIMIT_CALLS;
}

struct call_state {
    uint64_t call;
    uint32_t status;
    uint64_t request; /* the handle that was sent */
};

/* Reads one entry of a caller's table. */
struct call_state call_at(const struct channel_view *view, uint32_t ring, uint32_t index);
/* Returns CALL_FREE if the call has ended. */
uint32_t call_status(const struct channel_view *view, uint64_t call);
/* Returns the id of a new call, whose request is yet to be sent, or 0 if the table is full. */
uint64_t call_begin(const struct channel_view *view, uint32_t ring, uint64_t request);
void call_prefetch(const struct channel_view *view, uint64_t call);
void call_mark_taken(const struct channel_view *view, uint64_t call, uint16_t server);
/* Returns false if the call's status is no longer `status`. The caller's ring is still to be woken.
 */
bool call_fail(const struct channel_view *view, uint64_t call, uint32_t status);
/* Returns false if the call had ended already. */
bool call_end(const struct channel_view *view, uint64_t call);
/* Ends all calls of a ring that has no caller, whatever their entries hold. */
void calls_end_all(const struct channel_view *view, uint32_t ring);
/* Returns one of a caller's calls that has failed, or 0. */
uint64_t call_find_failed(const struct channel_view *view, uint32_t ring);
