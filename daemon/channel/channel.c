#include "daemon/channel/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/channel/depths.h"
#include "daemon/channel/endpoint.h"
#include "daemon/channel/transfer.h"
#include "daemon/pool/arrival.h"
#include "daemon/pool/service.h"
#include "proto/clock.h"
#include "proto/release.h"

const char *const when_full_names[] = {"wait", "fail", "drop_oldest", NULL};
struct list live_channels = LIST_INIT(live_channels);
static struct channel *by_id[LIMIT_CHANNELS + 1];
static struct list poked = LIST_INIT(poked);
static uv_prepare_t before_sleep;

/* Round the table, so that a freed id rests for as long as it can. */
static uint32_t next_id(void)
{
    static uint32_t last;
    for (unsigned tries = 0; tries < LIMIT_CHANNELS; tries++) {
        last = last % LIMIT_CHANNELS + 1;
        if (!by_id[last])
            return last;
    }
    return 0;
}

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

struct channel *channel_create(const char *name, bool is_broadcast, uint32_t depth,
                               struct failure *failure)
{
    uint32_t id = next_id();
    struct channel *channel = id ? calloc(1, sizeof *channel) : NULL;
    if (!channel) {
        if (id)
            fail_no_memory(failure);
        else
            fail(failure, E_LIMIT, "the daemon has room for %d channels", LIMIT_CHANNELS);
        return NULL;
    }
    snprintf(channel->name, sizeof channel->name, "%s", name);
    channel->view.id = id;
    channel->view.is_broadcast = is_broadcast;
    channel->view.cell_bits = channel_cell_bits(depth);
    if (make_memory(channel, failure)) {
        free(channel);
        return NULL;
    }
    channel->created_at = clock_ms();
    channel->open_rings = channel->used_rings = !is_broadcast;
    list_init(&channel->endpoints);
    list_init(&channel->transfers);
    list_init(&channel->in_poked);
    list_append(&live_channels, &channel->link);
    by_id[id] = channel;
    channel_set_limits(channel, depth, WHEN_FULL_WAIT, failure);
    return channel;
}

int channel_check_depth(const struct channel *channel, uint32_t depth, struct failure *failure)
{
    if (depth <= channel_most_depth(&channel->view))
        return 0;
    return fail(failure, E_LIMIT,
                "channel \"%s\" was made with room for a depth of %u; make it with a greater depth",
                channel->name, channel_most_depth(&channel->view));
}

int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure)
{
    if (channel_check_depth(channel, depth, failure))
        return failure->code;
    channel->depth = depth;
    channel->when_full = when_full;
    if (!channel->view.is_broadcast) {
        atomic_store(&channel_ring(&channel->view, 0)->depth, depth);
        atomic_store(&channel_ring(&channel->view, 0)->when_full, when_full);
        channel_wake_all(channel);
    }
    depths_changed();
    return 0;
}

int channel_configure(const struct channel_config *config, struct failure *failure)
{
    struct channel *channel = channel_by_name(config->name);
    if (!channel && !(channel = channel_create(config->name, config->broadcast,
                                               (uint32_t)config->depth, failure)))
        return failure->code;
    channel->from_file = true;
    channel->ephemeral = false;
    if (channel->view.is_broadcast != config->broadcast)
        return fail(failure, E_CONFLICT, "channel \"%s\" keeps its mode until it is removed",
                    channel->name);
    return channel_set_limits(channel, (uint32_t)config->depth, (enum when_full)config->when_full,
                              failure);
}

static void empty_rings(struct channel *channel, uint64_t rings)
{
    for_each_ring(ring, rings)
        channel_empty_ring(channel, ring);
}

void channel_destroy(struct channel *channel)
{
    empty_rings(channel, channel->used_rings);
    by_id[channel->view.id] = NULL;
    list_remove(&channel->link);
    list_remove(&channel->in_poked);
    close(channel->view.poll_fd);
    memory_destroy(&channel->memory);
    free(channel);
    depths_changed();
}

struct channel *channel_by_name(const char *name)
{
    list_for_each(struct channel, channel, &live_channels, link)
        if (strcmp(channel->name, name) == 0)
            return channel;
    return NULL;
}

const char *channel_name_of(uint32_t id)
{
    return id <= LIMIT_CHANNELS && by_id[id] ? by_id[id]->name : NULL;
}

static int party_for(struct courier *courier, uint64_t handle, bool to_hold, struct party *out)
{
    struct channel_courier *ours = container_of(courier, struct channel_courier, courier);
    struct pool *pool = pool_of_handle(handle);
    if (!pool || pool->removed)
        return E_INVALID;
    if (to_hold && (ours->unopened = arrival_unopened(ours->client, pool, handle)))
        return E_NOT_OPEN;
    *out = to_hold ? pool_party(pool, ours->client, ours->site)
                   : pool_party(pool, NULL, DAEMON_SITE_DROPPED);
    return 0;
}

static bool on_ring(const struct courier *courier)
{
    channel_poke(container_of(courier->view, struct channel, view));
    return true;
}

struct channel_courier channel_courier(struct channel *channel, struct client *client,
                                       uint16_t site)
{
    return (struct channel_courier){{&channel->view, party_for, on_ring}, client, site, NULL};
}

uint32_t channel_empty_ring(struct channel *channel, uint32_t ring)
{
    struct channel_courier daemon = channel_courier(channel, NULL, 0);
    uint32_t count = 0;
    /* No more than is there now, or a busy sender could keep the daemon here. */
    for (uint32_t most = ring_length(&channel->view, ring) + 1; count < most; count++)
        if (channel_drop(&daemon.courier, ring))
            break;
    channel->purged += count;
    return count;
}

void channel_wake_all(struct channel *channel)
{
    struct channel_courier daemon = channel_courier(channel, NULL, 0);
    for_each_ring(ring, channel->open_rings)
        channel_pass_taken(&daemon.courier, ring);
    channel_wake_receivers(&daemon.courier);
    channel_wake_senders(&daemon.courier);
}

bool channel_has_slot(const struct pool *pool, uint32_t index, uint64_t word)
{
    uint32_t route = record_route(&pool->ledger.records[index]);
    uint32_t id = route_channel(route);
    return channel_name_of(id) &&
           channel_has(&by_id[id]->view, route, handle_make(&pool->ledger, index, word));
}

void channel_settle_slot(struct pool *pool, uint32_t index, uint64_t word)
{
    /* Either swap fails only if a receiver has taken the slot meanwhile. */
    struct party daemon = pool_party(pool, NULL, DAEMON_SITE_RECLAIMED);
    if (!channel_has_slot(pool, index, word))
        slot_take_back(&daemon, index, word, NO_DELAY);
    else if (word_state(word) == SLOT_SENDING)
        ledger_swap(&pool->ledger, index, word,
                    word_with(word, OWNER_NONE, SLOT_QUEUED | (word & FLAG_NOTED)));
}

static void serve_poked(uv_prepare_t *handle)
{
    (void)handle;
    struct channel *channel;
    bool served = false;
    while ((channel = list_first(struct channel, &poked, in_poked))) {
        list_remove(&channel->in_poked);
        /* A sender may have published to a subscriber just as it left. */
        empty_rings(channel, channel->used_rings & ~channel->open_rings);
        transfers_serve(channel);
        served = true;
    }
    if (served)
        pools_serve_poked();
}

void channels_start_service(void)
{
    uv_prepare_init(uv_default_loop(), &before_sleep);
    uv_prepare_start(&before_sleep, serve_poked);
}

void channel_poke(struct channel *channel)
{
    if (list_is_empty(&channel->in_poked))
        list_append(&poked, &channel->in_poked);
}

/* Finishes what a stopped client may have left: a head not moved, or a descriptor not woken. */
static void wake_if_overlooked(struct channel *channel)
{
    uint64_t position = 0, cell = 0;
    struct channel_courier daemon = channel_courier(channel, NULL, 0);
    for_each_ring(ring, channel->open_rings)
        if (channel_pass_taken(&daemon.courier, ring))
            channel_wake_senders(&daemon.courier);
    for_each_ring(ring, channel->open_rings) {
        if (atomic_load(&channel_ring(&channel->view, ring)->wanted) & WANTED_BY_POLLER &&
            ring_peek(&channel->view, ring, 0, &position, &cell)) {
            channel_wake_receivers(&daemon.courier);
            return;
        }
    }
}

bool channels_tick(void)
{
    bool in_use = false;
    list_for_each(struct channel, channel, &live_channels, link) {
        if (!channel->endpoint_count)
            continue;
        in_use = true;
        wake_if_overlooked(channel);
        /* Makes up for rings that never came. */
        if (!list_is_empty(&channel->transfers) || channel->used_rings != channel->open_rings)
            channel_poke(channel);
    }
    depths_check();
    return in_use;
}
