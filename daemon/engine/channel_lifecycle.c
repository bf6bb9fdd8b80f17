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
#include "daemon/engine/sizing.h"
#include "daemon/model/access.h"
#include "proto/base/clock.h"

static int make_memory(struct channel *channel, struct failure *failure)
{
    struct channel_view *view = &channel->view;
    char label[LIMIT_NAME + 16];
    snprintf(label, sizeof label, "poold-channel:%s", channel->name);
    if (memory_create(&channel->memory, label, channel_size(view), false, failure))
        return failure->code;
    view->header = channel->memory.base;
    view->header->flags = view->is_undecided ? CHANNEL_UNDECIDED | CHANNEL_UNUSED : 0;
    view->poll_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (view->poll_fd >= 0)
        return 0;
    fail(failure, E_SYSTEM, "cannot make an eventfd: %s", strerror(errno));
    memory_destroy(&channel->memory);
    return E_SYSTEM;
}

static void channel_free(struct channel *channel)
{
    close(channel->view.poll_fd);
    memory_destroy(&channel->memory);
    free(channel);
}

struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               const struct client *by, struct failure *failure)
{
    uint32_t id = channel_choose_id();
    if (!id)
        return fail_null(failure, E_LIMIT, "the daemon has room for %d channels", LIMIT_CHANNELS);
    struct channel *channel = malloc(sizeof *channel);
    if (!channel)
        return fail_null(failure, E_SYSTEM, NO_MEMORY_TEXT);
    memcpy(channel, wanted, sizeof *channel);
    channel->view.id = id;
    channel->view.mode = (uint32_t)channel->settings.mode;
    channel->view.has_all_rings = channel->view.mode != MODE_QUEUE || channel->view.is_undecided;
    channel->settings.history = 0;
    channel->view.cell_bits = channel_cell_bits(depth);
    if (make_memory(channel, failure)) {
        free(channel);
        return NULL;
    }
    if (by && (access_check_new_channel(by, channel_bytes(channel), failure) ||
               sizing_check_new_channel(channel_bytes(channel), failure))) {
        channel_free(channel);
        return NULL;
    }
    channel->created_at = clock_ms();
    channel_register(channel);
    sizing_enforce_budget();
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
    if (!channel_is_broadcast(&channel->view)) {
        atomic_store(&channel_ring(&channel->view, 0)->depth, depth);
        atomic_store(&channel_ring(&channel->view, 0)->when_full, when_full);
        channel_publish(channel);
        channel_wake_all(channel);
    }
    depths_changed();
    return 0;
}

void channel_destroy(struct channel *channel)
{
    channel->keeps_backlog = false;
    for_each_bit(ring, channel->used_rings)
        channel_empty_ring(channel, ring);
    channel_unstore(channel);
    channel_unregister(channel);
    channel_free(channel);
    depths_changed();
}
