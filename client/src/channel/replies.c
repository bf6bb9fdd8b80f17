#include "client/src/channel/replies.h"

#include <stdlib.h>

#include "client/src/channel/fast_path.h"
#include "client/src/channel/receive.h"
#include "client/src/channel/wait.h"
#include "client/src/slots/release.h"
#include "proto/channel/calls.h"

/* The static functions need the channel's lock, so that no reply is between the ring and the list
 * when a thread decides that its call has failed. */

static bool take_set_aside(poold_channel *channel, uint64_t call, poold_message *out)
{
    list_for_each(struct reply_set_aside, reply, &channel->replies.set_aside, node) {
        if (call && reply->message.call != call)
            continue;
        *out = reply->message;
        list_remove(&reply->node);
        free(reply);
        channel->replies.count--;
        return true;
    }
    return false;
}

static void release_reply(const poold_channel *channel, const poold_message *reply)
{
    if (reply->slot.handle)
        release_unhooked(channel->client, reply->slot.handle, 0);
}

static void set_aside(poold_channel *channel, const poold_message *message, struct caller caller)
{
    struct reply_set_aside *reply = malloc(sizeof *reply);
    if (reply) {
        reply->message = *message;
        list_append(&channel->replies.set_aside, &reply->node);
        channel->replies.count++;
    } else {
        release_reply(channel, message);
        call_fail(&channel->view, message->call, call_status(&channel->view, message->call));
    }
    channel->replies.changes++;
    struct channel_call call = channel_call_begin(channel, caller);
    channel_wake_ring(&call.context, channel->ring);
}

static bool is_in_flight(const poold_channel *channel, uint64_t call)
{
    return call_ring(call) == channel->ring && call_status(&channel->view, call) != CALL_FREE;
}

static bool has_set_aside(const poold_channel *channel, uint64_t call)
{
    list_for_each(struct reply_set_aside, reply, &channel->replies.set_aside, node)
        if (reply->message.call == call)
            return true;
    return false;
}

/* Ask this before emptying the ring, in which a reply may precede the failure. */
static uint64_t find_failed(poold_channel *channel, uint64_t call)
{
    const struct channel_view *view = &channel->view;
    uint32_t failures = atomic_load(&channel_ring(view, channel->ring)->failures);
    if (failures == channel->replies.failures_seen)
        return 0;
    uint64_t failed = call_find_failed(view, channel->ring);
    if (!failed)
        channel->replies.failures_seen = failures;
    if (!call)
        return failed;
    return call_status(view, call) == CALL_FAILED ? call : 0;
}

/* A caller that polls mostly finds the ring empty, so that is checked first. */
static int receive_reply(poold_channel *channel, poold_message *reply, struct caller caller)
{
    uint64_t position = 0, cell = 0;
    if (!ring_peek(&channel->view, channel->ring, 0, &position, &cell))
        return RECEIVE_EMPTY;
    if (fast_receive_message(channel, reply, caller.site))
        return 0;
    return receive_available(channel, &(struct receive_batch){&reply->slot, 1, 0, reply}, caller);
}

/* Returns RECEIVE_EMPTY if the call has not ended yet. */
static int look(poold_channel *channel, uint64_t call, poold_message *reply, struct caller caller)
{
    if (take_set_aside(channel, call, reply))
        return 0;
    uint64_t failed = find_failed(channel, call);
    int error = 0;
    while (!(error = receive_reply(channel, reply, caller))) {
        if (!is_in_flight(channel, reply->call) || has_set_aside(channel, reply->call))
            release_reply(channel, reply);
        else if (call && reply->call != call)
            set_aside(channel, reply, caller);
        else
            return 0;
    }
    reply->slot = (poold_slot){0};
    reply->header_size = 0;
    reply->call = error == RECEIVE_EMPTY ? failed : 0;
    if (reply->call)
        return error_set(E_NO_SERVER,
                         "the server went, or the request was dropped, before a reply");
    return error;
}

/* Reading the entry takes its cache line from the server, so a poll reads it once in a tick. */
static int check_in_flight(poold_channel *channel, const struct reply_wait *how)
{
    struct replies *replies = &channel->replies;
    uint32_t tick = load_relaxed(&channel->view.header->tick);
    bool is_known = !how->timeout_ms && how->call == replies->polled && tick == replies->polled_at;
    if (how->call && !is_known && !is_in_flight(channel, how->call))
        return error_set(E_INVALID, "no such call is in flight");
    replies->polled = how->call;
    replies->polled_at = tick;
    return RECEIVE_EMPTY;
}

static bool end_call(poold_channel *channel, uint64_t call)
{
    channel->replies.polled = 0;
    return call_end(&channel->view, call);
}

int reply_await(poold_channel *channel, const struct reply_wait *how, poold_message *reply,
                struct caller caller)
{
    struct channel_wait waiting;
    int error = channel_wait_begin(channel, AWAIT_REPLY, how->timeout_ms, &waiting);
    waiting.wait.abandon = how->abandon;
    waiting.wait.context = how->context;
    while (!error) {
        waiting.seen = channel_reply_changes(channel);
        pthread_mutex_lock(&channel->lock);
        error = look(channel, how->call, reply, caller);
        if (error == RECEIVE_EMPTY)
            error = check_in_flight(channel, how);
        if (!error || error == E_NO_SERVER)
            end_call(channel, reply->call);
        if (error == E_NO_SERVER)
            find_failed(channel, 0); /* so that the descriptor knows if that was the last */
        pthread_mutex_unlock(&channel->lock);
        if (error != RECEIVE_EMPTY)
            break;
        error = channel_wait(channel, &waiting);
    }
    if (error != E_FORKED)
        channel_rearm(channel, &channel->poller);
    return error;
}

void reply_forgo(poold_channel *channel, uint64_t call)
{
    poold_message reply;
    pthread_mutex_lock(&channel->lock);
    if (call_ring(call) == channel->ring && end_call(channel, call) &&
        take_set_aside(channel, call, &reply))
        release_reply(channel, &reply);
    pthread_mutex_unlock(&channel->lock);
}
