#include "client/src/channel/wait.h"

#include <sys/epoll.h>

#include "client/src/connection/input.h"
#include "proto/base/cancel.h"
#include "proto/base/clock.h"

#define SPINS_PER_LOOK_AT_CLOCK 32

static bool channel_is_ready(poold_channel *channel)
{
    uint64_t position = 0, cell = 0;
    if (channel->sends)
        return channel_has_room(&channel->view);
    return ring_peek(&channel->view, channel->ring, 0, &position, &cell) ||
           (channel->wants_no_sender && senders_are_gone(&channel->view, channel->senders));
}

static struct doorbell doorbell_of(const poold_channel *channel)
{
    return channel->sends ? channel_room_doorbell(&channel->view)
                          : ring_doorbell(channel_ring(&channel->view, channel->ring));
}

/* Returns true if there is no need to sleep. */
static bool spin(poold_channel *channel, const struct channel_wait *waiting)
{
    int64_t until = 0, deadline = waiting->deadline;
    for (int64_t now = 0; channel->spin_ns > 0 && now <= until && now / 1000000 < deadline;) {
        for (int i = 0; i < SPINS_PER_LOOK_AT_CLOCK; i++) {
            if (channel_is_ready(channel))
                return true;
            cpu_relax();
        }
        if (wait_check(&waiting->wait))
            return true;
        now = clock_ns(CLOCK_MONOTONIC);
        until = until ? until : now + channel->spin_ns;
    }
    return false;
}

int channel_detect_restart(poold_channel *channel, bool was_not_woken)
{
    return client_detect_restart(channel->client, &channel->view.header->tick, was_not_woken);
}

int channel_wait(poold_channel *channel, struct channel_wait *waiting)
{
    const char *stayed = channel->sends ? "the channel stayed full" : "the channel stayed empty";
    if (channel_detect_restart(channel, false))
        return E_RESTARTED;
    if (!waiting->timeout_ms || (waiting->deadline && !deadline_left(waiting->deadline)))
        return error_set(E_TIMEOUT, stayed);
    if (!waiting->deadline)
        waiting->deadline = deadline_after(waiting->timeout_ms);
    if (spin(channel, waiting))
        return wait_check(&waiting->wait);
    for (;;) {
        uint32_t sequence = doorbell_arm(doorbell_of(channel), WANTED_BY_CLIENT);
        int error = wait_check(&waiting->wait);
        if (error || channel_is_ready(channel))
            return error;
        int left = deadline_left(waiting->deadline);
        if (!left)
            return error_set(E_TIMEOUT, stayed);
        error = doorbell_sleep(doorbell_of(channel), sequence, left);
        if ((error = wait_after_sleep(&waiting->wait, error)) || channel_is_ready(channel))
            return error;
        if (channel_detect_restart(channel, atomic_load(doorbell_of(channel).sequence) == sequence))
            return E_RESTARTED;
    }
}

void channel_wake_sleepers(const poold_channel *channel)
{
    doorbell_wake(doorbell_of(channel));
}

void channel_rearm_fd(poold_channel *channel)
{
    struct epoll_event events[WATCH_SOURCES];
    int fd = channel->epoll_fd;
    if (fd < 0 || channel_is_ready(channel))
        return;
    DEFER_CANCEL();
    for (int i = epoll_wait(fd, events, WATCH_SOURCES, 0); i-- > 0;)
        if (events[i].data.u32 == WATCH_SHARED)
            input_probe(&channel->client->connection, false);
    doorbell_arm(doorbell_of(channel), WANTED_BY_POLLER);
    /* Modifying the shared eventfd's entry makes an edge for this descriptor alone. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (channel_is_ready(channel))
        epoll_ctl(fd, EPOLL_CTL_MOD, channel->view.poll_fd, &event);
}
