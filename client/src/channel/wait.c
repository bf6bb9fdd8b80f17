#include "client/src/channel/wait.h"

#include <sys/epoll.h>

#include "client/src/channel/circuit.h"
#include "client/src/connection/input.h"
#include "client/src/model/retire.h"
#include "proto/base/cancel.h"
#include "proto/base/clock.h"

#define SPINS_PER_LOOK_AT_CLOCK 32
#define LONG_SPIN_NS 1000000
#define MUST_SLEEP 1

uint64_t channel_reply_changes(const poold_channel *channel)
{
    return (uint64_t)channel->replies.changes << 32 |
           atomic_load(&channel_ring(&channel->view, channel->ring)->failures);
}

uint64_t channel_peer_changes(const poold_channel *channel)
{
    return peer_counts_changes(channel_count_peers(&channel->view, false)) +
           peer_counts_changes(channel_count_peers(&channel->view, true));
}

static bool has_message(const poold_channel *channel)
{
    uint64_t position = 0, cell = 0;
    return ring_peek(&channel->view, channel_own_ring(channel), 0, &position, &cell);
}

static bool has_lost_senders(const poold_channel *channel)
{
    return channel->wants_no_sender && senders_are_gone(&channel->view, channel->senders);
}

static bool is_ready(poold_channel *channel, enum awaited what, uint64_t seen)
{
    channel_follow_mode(&channel->view, false);
    if ((what == AWAIT_ROOM || what == AWAIT_MESSAGE) && channel_circuit(&channel->view))
        return circuit_is_ready(channel);
    switch (what) {
    case AWAIT_ROOM:
        return channel_has_room(&channel->view) ||
               (channel->view.mode == MODE_SERVICE &&
                !channel_count_peers(&channel->view, false).present);
    case AWAIT_MESSAGE:
        return has_message(channel) || has_lost_senders(channel);
    case AWAIT_REPLY:
        return has_message(channel) || channel_reply_changes(channel) != seen;
    default:
        return channel_peer_changes(channel) != seen;
    }
}

static struct doorbell doorbell_of(const poold_channel *channel, enum awaited what)
{
    if (what == AWAIT_ROOM)
        return channel_room_doorbell(&channel->view);
    if (what == AWAIT_PEERS)
        return channel_peers_doorbell(&channel->view);
    return ring_doorbell(channel_ring(&channel->view, channel_own_ring(channel)));
}

/* Returns 0, an error or MUST_SLEEP. A long spin can be ended in the same ways as a sleep. */
static int spin(poold_channel *channel, struct channel_wait *waiting)
{
    int64_t until = 0, deadline = waiting->deadline;
    for (int64_t now = 0; channel->spin_ns > 0 && now <= until && now / 1000000 < deadline;) {
        for (int i = 0; i < SPINS_PER_LOOK_AT_CLOCK; i++) {
            if (is_ready(channel, waiting->what, waiting->seen))
                return wait_check(&waiting->wait);
            cpu_relax();
        }
        bool is_long = now - (until - channel->spin_ns) > LONG_SPIN_NS && until;
        int error = is_long ? wait_after_sleep(&waiting->wait, 0) : wait_check(&waiting->wait);
        if (error)
            return error;
        now = clock_ns(CLOCK_MONOTONIC);
        until = until ? until : now + channel->spin_ns;
    }
    return MUST_SLEEP;
}

int channel_detect_restart(poold_channel *channel, bool was_not_woken)
{
    retire_unused_if_any(channel->client);
    return client_detect_restart(channel->client, &channel->view.header->tick, was_not_woken);
}

int channel_wait(poold_channel *channel, struct channel_wait *waiting)
{
    static const char *const stayed[] = {"the channel stayed full", "the channel stayed empty",
                                         "no reply has come", "no peer came or went"};
    enum awaited what = waiting->what;
    if (channel_detect_restart(channel, false))
        return E_RESTARTED;
    if (!waiting->timeout_ms || (waiting->deadline && !deadline_left(waiting->deadline)))
        return error_set(E_TIMEOUT, stayed[what]);
    if (!waiting->deadline)
        waiting->deadline = deadline_after(waiting->timeout_ms);
    int error = spin(channel, waiting);
    if (error != MUST_SLEEP)
        return error;
    for (;;) {
        struct doorbell doorbell = doorbell_of(channel, what);
        uint32_t sequence = doorbell_arm(doorbell, WANTED_BY_CLIENT);
        if (what != AWAIT_PEERS) /* nobody rings for a step on a circuit */
            channel_end_circuit(channel);
        error = wait_check(&waiting->wait);
        if (error || is_ready(channel, what, waiting->seen))
            return error;
        if (doorbell.wanted != doorbell_of(channel, what).wanted) /* the mode has been decided */
            continue;
        int left = deadline_left(waiting->deadline);
        if (!left)
            return error_set(E_TIMEOUT, stayed[what]);
        error = wait_after_sleep(&waiting->wait, doorbell_sleep(doorbell, sequence, left));
        if (error || is_ready(channel, what, waiting->seen))
            return error;
        if (channel_detect_restart(channel, atomic_load(doorbell.sequence) == sequence))
            return E_RESTARTED;
    }
}

void channel_wake_sleepers(const poold_channel *channel)
{
    for (enum awaited what = AWAIT_ROOM; what <= AWAIT_PEERS; what++)
        doorbell_wake(doorbell_of(channel, what));
}

static enum awaited awaited_by(const poold_channel *channel, const struct channel_poller *poller)
{
    if (poller == &channel->peers_poller)
        return AWAIT_PEERS;
    if (!channel->sends)
        return AWAIT_MESSAGE;
    return channel->view.mode == MODE_SERVICE ? AWAIT_REPLY : AWAIT_ROOM;
}

/* A descriptor is not readable for what the program has been told already, and cannot change. */
static bool should_be_readable(poold_channel *channel, enum awaited what)
{
    const struct channel_view *view = &channel->view;
    channel_follow_mode(&channel->view, false);
    const struct ring_header *ring = channel_ring(view, channel_own_ring(channel));
    if (what == AWAIT_REPLY)
        return has_message(channel) || channel->replies.count ||
               atomic_load(&ring->failures) != channel->replies.failures_seen;
    if (what != AWAIT_MESSAGE)
        return is_ready(channel, what, channel->peer_changes_seen);
    if (has_message(channel))
        return !atomic_load(&ring->is_at_cap);
    return has_lost_senders(channel) &&
           channel->told_no_sender != atomic_load(&view->header->sender_joins) + UINT64_C(1);
}

void channel_rearm_poller(poold_channel *channel, struct channel_poller *poller)
{
    struct epoll_event events[WATCH_SOURCES];
    enum awaited what = awaited_by(channel, poller);
    if (should_be_readable(channel, what) && poller->is_raised)
        return;
    DEFER_CANCEL();
    poller->is_raised = false;
    for (int i = epoll_wait(poller->fd, events, WATCH_SOURCES, 0); i-- > 0;)
        if (events[i].data.u32 == WATCH_SHARED)
            input_probe(&channel->client->connection, false);
    struct doorbell doorbell = doorbell_of(channel, what);
    doorbell_arm(doorbell, WANTED_BY_POLLER);
    if (what != AWAIT_PEERS)
        channel_end_circuit(channel);
    if (!should_be_readable(channel, what) && doorbell.wanted == doorbell_of(channel, what).wanted)
        return;
    /* Modifying the shared eventfd's entry makes an edge for this descriptor alone. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    epoll_ctl(poller->fd, EPOLL_CTL_MOD, channel->view.poll_fd, &event);
    poller->is_raised = true;
}

int channel_poller_fd(poold_channel *channel, struct channel_poller *poller)
{
    if (poller->fd >= 0)
        return poller->fd;
    int fd = connection_watch(&channel->client->connection, &poller->watcher);
    if (fd >= 0) {
        poller->fd = fd;
        channel_rearm_poller(channel, poller);
    }
    return fd;
}
