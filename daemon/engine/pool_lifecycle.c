#include "daemon/engine/pool_lifecycle.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/base/machine.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/fifo.h"
#include "daemon/engine/service.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/wait_queue.h"
#include "daemon/model/attachment.h"
#include "daemon/model/caches.h"
#include "daemon/model/publish.h"
#include "proto/ledger/cache.h"

static int make_memory(struct pool *pool, struct failure *failure)
{
    const struct pool_settings *settings = &pool->settings;

    char label[2][LIMIT_NAME + 16];
    snprintf(label[0], sizeof label[0], "poold-slots:%s", pool->name);
    snprintf(label[1], sizeof label[1], "poold-ledger:%s", pool->name);
    struct failure cause;
    pool->has_caches = !settings->brokered && !settings->strict && barrier_is_available();

    if (memory_create(&pool->slots, label[0], settings->reserve * settings->stride,
                      settings->huge_pages, &cause) ||
        memory_create(&pool->ledger_memory, label[1], caches_ledger_size(pool), false, &cause)) {
        memory_destroy(&pool->slots);
        return fail(failure, cause.code, "pool \"%s\": %s", pool->name, cause.message);
    }
    return 0;
}

static void start_fifo(struct pool *pool)
{
    uint32_t in_use = 0;
    pool->fifo.count = 0;
    for (uint32_t index = 0, end = ledger_frontier(&pool->ledger); index < end; index++) {
        unsigned state = word_state(ledger_word(&pool->ledger, index));
        in_use += state > SLOT_FREE;
        if (state == SLOT_FREE && pool->settings.brokered)
            fifo_push(pool, index);
    }
    if (!pool->is_counted)
        atomic_store(&pool->ledger.header->usage.level, in_use);
    pool->is_counted = pool->gauges_are_suspect = true;
}

void pool_change_settings(struct pool *pool, const struct pool_settings *settings)
{
    struct ledger_header *header = pool->ledger.header;
    pool_peak(pool);
    if (settings->size_class != pool->settings.size_class)
        clients_announce_catalog();
    if (settings->fifo && (!pool->settings.fifo || !pool->is_counted))
        start_fifo(pool);
    pool->settings = *settings;
    pool_publish(pool);
    atomic_fetch_add(&header->settings_epoch, 1);
    depths_changed();
    pool_schedule_sweep(pool);
    pool_schedule(pool);
}

struct pool *pool_create(const char *name, const struct pool_settings *settings,
                         struct failure *failure)
{
    unsigned id = pool_choose_id(settings, failure);
    if (!id)
        return NULL;
    struct pool *pool = pool_new(name, id, settings, failure);
    if (!pool || make_memory(pool, failure)) {
        free(pool);
        return NULL;
    }
    pool->serial = ++totals->pool_serial;
    pool->starting = true;
    pool_register(pool, machine_random() << HANDLE_POOL_BITS | id);
    caches_attach(pool);
    pool->ledger.header->magic = LEDGER_MAGIC;
    pool->ledger.header->version = LAYOUT_VERSION;
    pool->ledger.header->reserve = (uint32_t)settings->reserve;
    if (pool_store(pool, failure)) {
        pool_remove(pool);
        return NULL;
    }
    pool_change_settings(pool, settings);
    clients_announce_catalog();
    return pool;
}

/* The count is moved and not copied, since the next daemon may remove the pool again. */
static void move_acquires_to_totals(struct pool *pool)
{
    uint64_t acquires = pool->totals ? pool_acquires(pool) : 0;
    if (!acquires)
        return;
    pool->totals->uncounted += acquires;
    totals->destroyed_acquires += acquires;
}

void pool_remove(struct pool *pool)
{
    pool->removed = pool->closing = true;
    list_for_each(struct channel, channel, &live_channels, link)
        service_fail_lost_calls(channel); /* while the pool can still say whose replies it had */
    pool_save(pool);
    move_acquires_to_totals(pool);
    pool_unregister(pool);
    pool_publish(pool);
    wait_queue_fail_all(pool);
    sizing_cancel_requests(pool);
    templates_drop_pool(pool);
    list_for_each(struct attachment, attachment, &pool->attachments, in_pool)
        attachments_list_removed(attachment->client);
    clients_announce_catalog();
    pool_unref(pool);
}
