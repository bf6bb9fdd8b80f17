#include "daemon/model/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/config/key.h"
#include "daemon/config/reader.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/depths.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/transfer.h"
#include "daemon/model/attachment.h"
#include "daemon/model/endpoint.h"
#include "daemon/model/intent.h"
#include "daemon/startup/restore_channels.h"
#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"

const char *const when_full_names[] = {"wait", "fail", "drop_oldest", NULL};
struct list live_channels = LIST_INIT(live_channels);
static struct channel *by_id[LIMIT_CHANNELS + 1];
static struct list poked = LIST_INIT(poked);
static uv_prepare_t before_sleep;

static bool is_taken(unsigned id)
{
    return by_id[id];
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

struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               struct failure *failure)
{
    uint32_t id = store_next_id(&totals->channel_id, LIMIT_CHANNELS, is_taken);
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
    channel_enlist(channel);
    channel_set_limits(channel, CONFIG_DEPTH_DEFAULT, WHEN_FULL_WAIT, failure);
    if (channel_store(channel, failure) == 0)
        return channel;
    channel_destroy(channel);
    return NULL;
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

static struct channel *create_for_file(const struct channel_config *config, struct failure *failure)
{
    struct channel wanted = {.settings = config->settings, .maker = NO_USER};
    memcpy(wanted.name, config->name, sizeof wanted.name);
    return channel_create(&wanted, (uint32_t)config->settings.depth, failure);
}

int channel_configure(const struct channel_config *config, bool keeps_changes,
                      struct failure *failure)
{
    struct channel_settings settings = config->settings;
    struct channel *channel = channel_by_name(config->name);
    if (!channel && !(channel = create_for_file(config, failure)))
        return failure->code;
    if (keeps_changes && channel->from_file)
        config_keys_carry(channel_section.table, &settings, &channel->settings, channel->in_file);
    config_keys_get(channel_section.table, &config->settings, channel->in_file);
    channel->from_file = true;
    channel->ephemeral = false;
    channel->maker = NO_USER;
    channel->settings.writers = settings.writers;
    channel->settings.readers = settings.readers;
    int error = channel->view.is_broadcast != config->settings.broadcast
                    ? fail(failure, E_CONFLICT, "channel \"%s\" keeps its mode until it is removed",
                           channel->name)
                    : channel_set_limits(channel, (uint32_t)settings.depth,
                                         (enum when_full)settings.when_full, failure);
    if (error)
        channel_save(channel);
    return error;
}

static void empty_rings(struct channel *channel, uint64_t rings)
{
    for_each_ring(ring, rings)
        channel_empty_ring(channel, ring);
}

void channel_destroy(struct channel *channel)
{
    empty_rings(channel, channel->used_rings);
    channel_unstore(channel);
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

struct channel *channel_by_id(uint32_t id)
{
    return id <= LIMIT_CHANNELS ? by_id[id] : NULL;
}

const char *channel_name_of(uint32_t id)
{
    return channel_by_id(id) ? by_id[id]->name : NULL;
}

/* A library takes such a slot itself. Were both to try, the daemon's successor could not tell which
 * had won. */
static bool is_for_library(struct client *client, struct pool *pool, uint32_t index)
{
    return member_find(client, pool)->direct &&
           !(slot_note(&pool->ledger, index, ledger_word(&pool->ledger, index)) & NOTE_PARENT);
}

static int party_for(struct courier *courier, uint64_t handle, bool to_hold, struct party *out)
{
    struct channel_courier *ours = container_of(courier, struct channel_courier, courier);
    struct pool *pool = pool_of_handle(handle);
    if (!pool || pool->removed)
        return E_INVALID;
    if (!to_hold) {
        *out = pool_party(pool, NULL, DAEMON_SITE_DROPPED);
        return 0;
    }
    uint32_t index = handle_index(&pool->ledger, handle);
    assembly_drop_if_cut(pool, index);
    ours->unopened = arrival_unopened(ours->client, pool, handle);
    if (!ours->unopened && is_for_library(ours->client, pool, index))
        ours->unopened = pool;
    if (ours->unopened)
        return E_NOT_OPEN;
    *out = pool_party(pool, ours->client, ours->site);
    deed_arrive(ours->deed, out, index);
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
    return (struct channel_courier){{&channel->view, party_for, on_ring}, client, site, NULL, NULL};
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
    if (count)
        channel_save(channel);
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
        ledger_swap(&pool->ledger, index, word, word_queued(word));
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
        store_relaxed(&channel->view.header->tick, clock_tick());
        wake_if_overlooked(channel);
        /* Makes up for rings that never came. */
        if (!list_is_empty(&channel->transfers) || channel->used_rings != channel->open_rings)
            channel_poke(channel);
    }
    depths_check();
    return in_use;
}
