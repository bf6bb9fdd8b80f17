/* Restores channels. */
#include <stdlib.h>
#include <sys/eventfd.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/config/sections.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/startup/restore.h"
#include "daemon/store/settings.h"

/* On a kernel without kcmp(), systemd takes all eventfds for the same one, and stores only that. */
static int adopt_doorbell(struct channel *channel, struct failure *failure)
{
    channel->view.poll_fd = fd_store_take(channel_fd_number(channel) + 1);
    if (channel->view.poll_fd >= 0)
        return 0;
    log_line("the fd store lacks the bell of channel \"%s\": receivers that poll it should open it "
             "again",
             channel->name);
    channel->view.poll_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    return channel->view.poll_fd < 0 ? fail(failure, E_SYSTEM, "cannot make an eventfd") : 0;
}

static int adopt_memory(struct channel *channel, struct failure *failure)
{
    struct channel_view *view = &channel->view;
    struct failure cause;
    if (!view->id || channel_by_id(view->id) || !view->cell_bits)
        return fail(failure, E_PROTOCOL, "the record of channel \"%s\" is damaged", channel->name);
    if (memory_adopt(&channel->memory, fd_store_take(channel_fd_number(channel)),
                     channel_size(view), false, &cause))
        return fail(failure, cause.code, "channel \"%s\": %s", channel->name, cause.message);
    view->header = channel->memory.base;
    channel_follow_mode(view, false); /* the last daemon may have died as it changed the mode */
    if (channel->settings.mode != view->mode && !channel->has_sender_limits) {
        channel->settings.depth = CONFIG_DEPTH_DEFAULT;
        channel->settings.when_full = WHEN_FULL_WAIT;
    }
    channel->settings.mode = view->mode;
    return adopt_doorbell(channel, failure);
}

int channel_restore(void *block, struct reader reader)
{
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return fail_no_memory(reader.failure);
    get_text(reader, "name", channel->name, sizeof channel->name);
    channel->settings = CHANNEL_SETTINGS_DEFAULT;
    get_text(reader, "type", channel->settings.type, sizeof channel->settings.type);
    get_stored_settings(reader, channel_section.table, &channel->settings, channel->in_file);
    channel->view.id = (uint32_t)get_uint(reader, "id", 1, LIMIT_CHANNELS, 0);
    channel->view.cell_bits =
        (uint32_t)get_uint(reader, "cell_bits", channel_cell_bits(1), RING_CELL_BITS, 0);
    channel->view.mode = (uint32_t)channel->settings.mode;
    channel->view.has_all_rings = channel->view.mode != MODE_QUEUE || get_bool(reader, "all_rings");
    channel->view.is_undecided = channel->view.has_all_rings && get_bool(reader, "undecided");
    channel->keeps_backlog = get_bool(reader, "backlog");
    channel->has_sender_limits = get_bool(reader, "sender_limits");
    channel->last_closed = get_uint(reader, "last_closed", 0, UINT64_MAX, 0);
    for (int sends = 0; sends < 2; sends++) {
        struct reader counts = get_map(reader, sends ? "senders" : "receivers");
        channel->peers[sends].closed = get_uint(counts, "closed", 0, UINT32_MAX, 0);
        channel->peers[sends].died = get_uint(counts, "died", 0, UINT32_MAX, 0);
    }
    channel->creator = (uid_t)get_uint(reader, "maker", 0, UINT32_MAX, NO_USER);
    channel->from_file = get_bool(reader, "from_file");
    channel->ephemeral = get_bool(reader, "ephemeral");
    channel->created_at = get_int(reader, "created_at", 0, INT64_MAX, 0);
    channel->purged = get_uint(reader, "purged", 0, UINT64_MAX, 0);
    channel->used_rings =
        get_uint(reader, "used_rings", 0, channel->view.has_all_rings ? UINT64_MAX : 1, 0);
    channel->block = block;
    if (reader.failure->code || adopt_memory(channel, reader.failure))
        free(channel);
    else
        channel_register(channel);
    return reader.failure->code;
}

/* Moves the tail past a cell that a sender wrote just before it died. */
static void advance_tail(const struct channel_view *view, uint32_t ring)
{
    struct ring_header *header = channel_ring(view, ring);
    uint64_t tail = atomic_load(&header->tail);
    if (cell_is_written(view, tail, atomic_load(&header->cells[ring_cell_index(view, tail)])))
        atomic_compare_exchange_strong(&header->tail, &tail, tail + 1);
}

void channels_resume(void)
{
    list_for_each(struct channel, channel, &live_channels, link) {
        struct failure ignored;
        if (channel->ephemeral && !channel->endpoint_count) {
            channel_destroy(channel);
            continue;
        }
        channel->used_rings |= channel->open_rings;
        channel->keeps_backlog &= !(channel->open_rings & 1);
        list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
            if (endpoint_has_own_ring(endpoint))
                endpoint_publish(endpoint);
        for_each_bit(ring, channel->used_rings)
            advance_tail(&channel->view, ring);
        channel_set_limits(channel, (uint32_t)channel->settings.depth,
                           (enum when_full)channel->settings.when_full, &ignored);
        if (channel->peers[true]
                .present) /* in case the daemon died before it counted the last sender */
            atomic_fetch_add(&channel->view.header->sender_joins, 1);
        channel_wake_all(channel);
        channel_schedule(channel);
    }
}
