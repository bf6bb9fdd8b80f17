#include "daemon/engine/channel_lifecycle.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "proto/base/clock.h"

static int make_memory(struct channel *channel, struct failure *failure)
{
    struct channel_view *view = &channel->view;
    char label[LIMIT_NAME + 16];
    snprintf(label, sizeof label, "poold-channel:%s", channel->name);
    if (memory_create(&channel->memory, label, channel_size(view->cell_bits, view->is_broadcast),
                      false, failure))
        return failure->code;
    view->header = channel->memory.base;
    view->poll_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (view->poll_fd >= 0)
        return 0;
    fail(failure, E_SYSTEM, "cannot make an eventfd: %s", strerror(errno));
    memory_destroy(&channel->memory);
    return E_SYSTEM;
}

struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               struct failure *failure)
{
    uint32_t id = channel_choose_id();
    struct channel *channel = id ? malloc(sizeof *channel) : NULL;
    if (!channel) {
        if (id)
            fail_no_memory(failure);
        else
            fail(failure, E_LIMIT, "the daemon has room for %d channels", LIMIT_CHANNELS);
        return NULL;
    }
    memcpy(channel, wanted, sizeof *channel);
    channel->view.id = id;
    channel->view.is_broadcast = channel->settings.broadcast;
    channel->view.cell_bits = channel_cell_bits(depth);
    if (make_memory(channel, failure)) {
        free(channel);
        return NULL;
    }
    channel->created_at = clock_ms();
    channel_register(channel);
    channel_set_limits(channel, CONFIG_DEPTH_DEFAULT, WHEN_FULL_WAIT, failure);
    if (channel_store(channel, failure) == 0)
        return channel;
    channel_destroy(channel);
    return NULL;
}

int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure)
{
    if (channel_check_depth(channel, depth, failure))
        return failure->code;
    channel->settings.depth = depth;
    channel->settings.when_full = when_full;
    channel_save(channel);
    if (!channel->view.is_broadcast) {
        atomic_store(&channel_ring(&channel->view, 0)->depth, depth);
        atomic_store(&channel_ring(&channel->view, 0)->when_full, when_full);
        channel_wake_all(channel);
    }
    depths_changed();
    return 0;
}

void channel_destroy(struct channel *channel)
{
    channel_empty_rings(channel, channel->used_rings);
    channel_unstore(channel);
    channel_unregister(channel);
    close(channel->view.poll_fd);
    memory_destroy(&channel->memory);
    free(channel);
    depths_changed();
}
