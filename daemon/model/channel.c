#include "daemon/model/channel.h"

#include <string.h>

#include "daemon/config/sections.h"
#include "daemon/store/settings.h"
#include "proto/base/clock.h"

const char *const when_full_names[] = {"wait", "fail", "drop_oldest", NULL};
struct list live_channels = LIST_INIT(live_channels);
static struct channel *by_id[LIMIT_CHANNELS + 1];
static struct list poked = LIST_INIT(poked);

static bool is_taken(unsigned id)
{
    return by_id[id];
}

uint32_t channel_choose_id(void)
{
    return store_next_id(&totals->channel_id, LIMIT_CHANNELS, is_taken);
}

void channel_enlist(struct channel *channel)
{
    channel->open_rings = !channel->view.is_broadcast;
    channel->used_rings |= channel->open_rings;
    list_init(&channel->endpoints);
    list_init(&channel->transfers);
    list_init(&channel->in_poked);
    list_append(&live_channels, &channel->link);
    by_id[channel->view.id] = channel;
}

void channel_unregister(struct channel *channel)
{
    by_id[channel->view.id] = NULL;
    list_remove(&channel->link);
    list_remove(&channel->in_poked);
}

void channel_publish(struct channel *channel)
{
    store_relaxed(&channel->view.header->tick, clock_tick());
    atomic_store(&channel->view.header->senders, channel->senders);
    atomic_store(&channel->view.header->open_rings, channel->open_rings);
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
    struct writer record;
    if (!store_begin(&record))
        return 0;
    put_text(&record, "name", channel->name);
    put_uint(&record, "id", channel->view.id);
    put_uint(&record, "cell_bits", channel->view.cell_bits);
    put_stored_settings(&record, channel_section.table, &channel->settings, channel->in_file);
    put_uint(&record, "maker", channel->maker);
    put_bool(&record, "from_file", channel->from_file);
    put_bool(&record, "ephemeral", channel->ephemeral);
    put_int(&record, "created_at", channel->created_at);
    put_uint(&record, "purged", channel->purged);
    put_uint(&record, "used_rings", channel->used_rings);
    return store_save(&channel->record, STORED_CHANNEL, &record, failure);
}

int channel_store(struct channel *channel, struct failure *failure)
{
    if (keeper_keep(channel_fd_number(channel), channel->memory.fd, failure) ||
        keeper_keep(channel_fd_number(channel) + 1, channel->view.poll_fd, failure))
        return failure->code;
    keeper_wait();
    return write_channel(channel, failure);
}

void channel_save(struct channel *channel)
{
    if (channel->record)
        write_channel(channel, NULL);
}

void channel_unstore(struct channel *channel)
{
    store_free(channel->record);
    keeper_drop(channel_fd_number(channel));
    keeper_drop(channel_fd_number(channel) + 1);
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
    return channel_name_of(id) &&
           channel_has(&by_id[id]->view, route, handle_make(&pool->ledger, index, word));
}

void channel_poke(struct channel *channel)
{
    if (list_is_empty(&channel->in_poked))
        list_append(&poked, &channel->in_poked);
}

struct channel *channel_take_scheduled(void)
{
    struct channel *channel = list_first(struct channel, &poked, in_poked);
    if (channel)
        list_remove(&channel->in_poked);
    return channel;
}
