#include "client/src/channel/wait.h"

#include <sys/epoll.h>

#include "client/src/connection/input.h"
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

static bool spin(poold_channel *channel, int64_t deadline)
{
    int64_t until = 0;
    for (int64_t now = 0; channel->spin_ns > 0 && now <= until && now / 1000000 < deadline;) {
        for (int i = 0; i < SPINS_PER_LOOK_AT_CLOCK; i++) {
            if (channel_is_ready(channel))
                return true;
            cpu_relax();
        }
        now = clock_ns(CLOCK_MONOTONIC);
        until = until ? until : now + channel->spin_ns;
    }
    return false;
}

int channel_detect_restart(poold_channel *channel, bool was_not_woken)
{
    return client_detect_restart(channel->client, &channel->view.header->tick, was_not_woken);
}

int channel_wait(poold_channel *channel, int timeout_ms, int64_t *deadline)
{
    const char *stayed = channel->sends ? "the channel stayed full" : "the channel stayed empty";
    if (channel_detect_restart(channel, false))
        return E_RESTARTED;
    if (!timeout_ms || (*deadline && !deadline_left(*deadline)))
        return error_set(E_TIMEOUT, stayed);
    if (!*deadline)
        *deadline = deadline_after(timeout_ms);
    if (spin(channel, *deadline))
        return 0;
    for (;;) {
        uint32_t sequence = doorbell_arm(doorbell_of(channel), WANTED_BY_CLIENT);
        if (channel_is_ready(channel))
            return 0;
        int left = deadline_left(*deadline);
        if (!left)
            return error_set(E_TIMEOUT, stayed);
        if (doorbell_sleep(doorbell_of(channel), sequence, left))
            return error_set_code(E_INTERRUPTED);
        if (channel_is_ready(channel))
            return 0;
        if (channel_detect_restart(channel, atomic_load(doorbell_of(channel).sequence) == sequence))
            return E_RESTARTED;
    }
}

void channel_rearm_fd(poold_channel *channel)
{
    struct epoll_event events[WATCH_SOURCES];
    int fd = channel->epoll_fd;
    if (fd < 0 || channel_is_ready(channel))
        return;
    for (int i = epoll_wait(fd, events, WATCH_SOURCES, 0); i-- > 0;)
        if (events[i].data.u32 == WATCH_SHARED)
            input_probe(&channel->client->connection, false);
    doorbell_arm(doorbell_of(channel), WANTED_BY_POLLER);
    /* Modifying the shared eventfd's entry makes an edge for this descriptor alone. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (channel_is_ready(channel))
        epoll_ctl(fd, EPOLL_CTL_MOD, channel->view.poll_fd, &event);
}
