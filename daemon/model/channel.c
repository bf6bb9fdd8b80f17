#include "daemon/model/channel.h"

#include <string.h>

#include "daemon/config/sections.h"
#include "daemon/model/caches.h"
#include "daemon/store/settings.h"
#include "proto/base/clock.h"

const char *const when_full_names[] = {"wait", "fail", "drop_oldest", NULL};
const char *const channel_mode_names[] = {"queue", "broadcast", "service", NULL};
struct list live_channels = LIST_INIT(live_channels);
static struct channel *by_id[LIMIT_CHANNELS + 1];
static struct list scheduled = LIST_INIT(scheduled);
static uint64_t total_bytes;

static bool is_taken(unsigned id)
{
    return by_id[id];
}

uint32_t channel_choose_id(void)
{
    return store_next_id(&totals->channel_id, LIMIT_CHANNELS, is_taken);
}

void channel_register(struct channel *channel)
{
    assert(channel->view.id && !by_id[channel->view.id]);
    channel->view.is_daemons = true;
    channel->open_rings = !channel_is_broadcast(&channel->view); /* the others always have ring 0 */
    if (channel_is_broadcast(&channel->view) && channel->settings.history)
        channel->open_rings = UINT64_C(1) << HISTORY_RING;
    channel->used_rings |= channel->open_rings;
    list_init(&channel->endpoints);
    list_init(&channel->transfers);
    list_init(&channel->in_schedule);
    list_append(&live_channels, &channel->link);
    by_id[channel->view.id] = channel;
    total_bytes += channel_bytes(channel);
}

void channel_unregister(struct channel *channel)
{
    assert(!channel->endpoint_count && list_is_empty(&channel->transfers));
    by_id[channel->view.id] = NULL;
    list_remove(&channel->link);
    list_remove(&channel->in_schedule);
    total_bytes -= channel_bytes(channel);
    pools_schedule_for_budget();
}

uint64_t channel_bytes(const struct channel *channel)
{
    const struct channel_view *view = &channel->view;
    size_t page = channel->memory.page;
    size_t size = channel_size(&(struct channel_view){.cell_bits = view->cell_bits,
                                                      .mode = view->mode,
                                                      .has_all_rings = view->mode != MODE_QUEUE});
    return (size + page - 1) / page * page;
}

void channel_become_broadcast(struct channel *channel)
{
    total_bytes -= channel_bytes(channel);
    channel->view.mode = MODE_BROADCAST;
    channel->settings.mode = MODE_BROADCAST;
    channel->view.is_undecided = false;
    total_bytes += channel_bytes(channel);
}

uint64_t channels_total_bytes(void)
{
    return total_bytes;
}

static bool allows_circuit(const struct channel *channel)
{
    return channel->view.mode == MODE_QUEUE && channel->settings.when_full == WHEN_FULL_WAIT &&
           channel->peers[false].present == 1 && channel->peers[true].present == 1 &&
           channel->circuit_users == 2;
}

void channel_publish(struct channel *channel)
{
    struct channel_header *header = channel->view.header;
    uint32_t flags = (channel->timestamp_users ? CHANNEL_TIMESTAMPS : 0) |
                     (channel->settings.history ? CHANNEL_HISTORY : 0) |
                     (allows_circuit(channel) ? CHANNEL_ALLOWS_CIRCUIT : 0);
    store_relaxed(&header->tick, clock_tick());
    atomic_fetch_and(&header->flags,
                     flags | CHANNEL_UNDECIDED | CHANNEL_UNUSED | CHANNEL_CONVERTED);
    atomic_fetch_or(&header->flags, flags);
    caches_end_circuit(&channel->view);
    atomic_store(&header->open_rings, channel->open_rings);
    /* Last, so that whoever sees a new peer can reach it. */
    atomic_store(&header->senders, channel->peers[true].present);
    atomic_store(&header->peers[false], channel->peers[false]);
    atomic_store(&header->peers[true], channel->peers[true]);
}

int channel_check_depth(const struct channel *channel, uint32_t depth, struct failure *failure)
{
    if (depth <= channel_most_depth(&channel->view))
        return 0;
    return fail(failure, E_LIMIT,
                "channel \"%s\" was made with room for a depth of %u; make it with a greater depth",
                channel->name, channel_most_depth(&channel->view));
}

static int write_channel(struct channel *channel, struct failure *failure)
{
    struct writer writer;
    if (!store_begin(&writer))
        return 0;
    put_text(&writer, "name", channel->name);
    put_uint(&writer, "id", channel->view.id);
    put_uint(&writer, "cell_bits", channel->view.cell_bits);
    put_stored_settings(&writer, channel_section.table, &channel->settings, channel->in_file);
    put_uint(&writer, "maker", channel->creator);
    put_bool(&writer, "from_file", channel->from_file);
    put_bool(&writer, "ephemeral", channel->ephemeral);
    put_int(&writer, "created_at", channel->created_at);
    put_uint(&writer, "purged", channel->purged);
    put_uint(&writer, "used_rings", channel->used_rings);
    put_text(&writer, "type", channel->settings.type);
    put_bool(&writer, "all_rings", channel->view.has_all_rings);
    put_bool(&writer, "undecided", channel->view.is_undecided);
    put_bool(&writer, "backlog", channel->keeps_backlog);
    put_bool(&writer, "sender_limits", channel->has_sender_limits);
    put_uint(&writer, "last_closed", channel->last_closed);
    for (int sends = 0; sends < 2; sends++) {
        put_map(&writer, sends ? "senders" : "receivers");
        put_uint(&writer, "closed", channel->peers[sends].closed);
        put_uint(&writer, "died", channel->peers[sends].died);
        put_end(&writer);
    }
    return store_save(&channel->block, STORED_CHANNEL, &writer, failure);
}

int channel_store(struct channel *channel, struct failure *failure)
{
    if (fd_store_add(channel_fd_number(channel), channel->memory.fd, failure) ||
        fd_store_add(channel_fd_number(channel) + 1, channel->view.poll_fd, failure))
        return failure->code;
    return write_channel(channel, failure);
}

void channel_save(struct channel *channel)
{
    if (channel->block)
        write_channel(channel, NULL);
}

void channel_unstore(struct channel *channel)
{
    store_free(channel->block);
    fd_store_remove(channel_fd_number(channel));
    fd_store_remove(channel_fd_number(channel) + 1);
}

struct channel *channel_by_name(const char *name)
{
    list_for_each(struct channel, channel, &live_channels, link)
        if (strcmp(channel->name, name) == 0)
            return channel;
    return NULL;
}

struct channel *channel_by_id(uint32_t id)
{
    return id <= LIMIT_CHANNELS ? by_id[id] : NULL;
}

const char *channel_name_of(uint32_t id)
{
    return channel_by_id(id) ? by_id[id]->name : NULL;
}

bool channel_has_slot(const struct pool *pool, uint32_t index, uint64_t word)
{
    uint32_t route = record_route(&pool->ledger.records[index]);
    uint32_t id = route_channel(route);
    if (channel_by_id(id))
        caches_end_circuit(&by_id[id]->view);
    return channel_name_of(id) &&
           channel_has(&by_id[id]->view, route, handle_make(&pool->ledger, index, word));
}

void channel_schedule(struct channel *channel)
{
    if (list_is_empty(&channel->in_schedule))
        list_append(&scheduled, &channel->in_schedule);
}

struct channel *channel_take_scheduled(void)
{
    struct channel *channel = list_first(struct channel, &scheduled, in_schedule);
    if (channel)
        list_remove(&channel->in_schedule);
    return channel;
}
